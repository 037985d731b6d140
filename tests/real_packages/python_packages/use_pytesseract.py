import pytesseract
from PIL import Image, ImageDraw

image = Image.new("L", (500, 100), 255)
ImageDraw.Draw(image).text((20, 20), "Invoice 4711", font_size=48)
assert pytesseract.image_to_string(image).strip() == "Invoice 4711"
