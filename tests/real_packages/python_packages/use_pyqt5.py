from PyQt5 import QtNetwork, QtWidgets
from qt_window import show

show(QtWidgets, QtNetwork)
