import torch
from samples import is_near
from torchcodec.decoders import VideoDecoder
from torchcodec.encoders import VideoEncoder

frames = torch.zeros((10, 3, 64, 64), dtype=torch.uint8)
frames[:, 0] = 25 * torch.arange(10).reshape(10, 1, 1)
VideoEncoder(frames, frame_rate=10).to_file("fade.mp4")
decoder = VideoDecoder("fade.mp4")
assert len(decoder) == 10
assert is_near(decoder[8][:, 32, 32], (200, 0, 0))
