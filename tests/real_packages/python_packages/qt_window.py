"""Shows a window through Qt's xcb plugin, and reads its pixels back from the X server."""

import time


def show(widgets, network):
    assert network.QHostAddress("::1").isLoopback()  # this module needs other libraries
    application = widgets.QApplication(["case"])
    assert application.platformName() == "xcb"
    label = widgets.QLabel("Hello")
    label.setStyleSheet("background: red; color: blue; font-size: 60px")
    label.show()
    deadline, colours = time.monotonic() + 30, set()
    while not {"#ff0000", "#0000ff"} <= colours:
        assert time.monotonic() < deadline, colours
        application.processEvents()
        image = application.primaryScreen().grabWindow(label.winId()).toImage()
        colours = {image.pixelColor(x, image.height() // 2).name() for x in range(image.width())}
