import cairosvg
from PIL import Image
from samples import check_flag

SVG = """<svg xmlns="http://www.w3.org/2000/svg" width="64" height="32">
<rect width="64" height="32" fill="blue"/><rect width="32" height="32" fill="red"/>
<text y="10" font-size="12" fill="lime">Hi</text></svg>"""
cairosvg.svg2png(SVG, write_to="flag.png")
check_flag(image := Image.open("flag.png"))
assert image.getchannel("G").getextrema()[1] > 128
