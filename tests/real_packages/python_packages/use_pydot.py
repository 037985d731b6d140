import io

import pydot
from PIL import Image
from samples import RED

graph = pydot.Dot()
graph.add_node(pydot.Node("a", label="", style="filled", fillcolor="red"))
image = Image.open(io.BytesIO(graph.create_png())).convert("RGB")
assert image.getpixel((image.width // 2, image.height // 2)) == RED
