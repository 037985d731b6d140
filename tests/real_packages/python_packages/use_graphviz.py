import json

import graphviz

graph = graphviz.Digraph()
graph.edges(["ab", "bc"])
heights = [float(node["pos"].split(",")[1]) for node in json.loads(graph.pipe("json"))["objects"]]
assert heights == [162, 90, 18]
assert graph.pipe("png").startswith(b"\x89PNG")
