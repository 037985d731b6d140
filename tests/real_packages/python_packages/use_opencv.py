import cv2
import numpy

image = numpy.zeros((100, 100), numpy.uint8)
cv2.rectangle(image, (20, 30), (59, 49), 255, cv2.FILLED)
cv2.imwrite("box.png", image)
read = cv2.imread("box.png", cv2.IMREAD_GRAYSCALE)
[contour], _ = cv2.findContours(read, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
assert cv2.boundingRect(contour) == (20, 30, 40, 20)

cv2.imshow("box", read)
cv2.waitKey(200)
assert cv2.getWindowProperty("box", cv2.WND_PROP_VISIBLE) == 1
cv2.destroyAllWindows()
