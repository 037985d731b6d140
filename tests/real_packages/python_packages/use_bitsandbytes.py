import torch
from bitsandbytes import functional

values = torch.linspace(-1, 1, 4096)
small, state = functional.quantize_blockwise(values)
assert small.dtype == torch.uint8
assert torch.allclose(functional.dequantize_blockwise(small, state), values, atol=0.02)
