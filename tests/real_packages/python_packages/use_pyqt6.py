from PyQt6 import QtNetwork, QtWidgets
from qt_window import show

show(QtWidgets, QtNetwork)
