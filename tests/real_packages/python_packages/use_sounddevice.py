import array
import importlib
import os
from pathlib import Path

from samples import RATE, tone

# There is no sound card, so ALSA is given a device that writes to a file. Importing lists them.
device = f'pcm.tape {{ type file; slave.pcm null; file "{os.getcwd()}/played.raw" }}'
Path("~/.asoundrc").expanduser().write_text(device)
sounddevice = importlib.import_module("sounddevice")

with sounddevice.RawOutputStream(RATE, device="tape", channels=1, dtype="int16") as stream:
    stream.write(tone())
assert array.array("h", tone()[: RATE // 2]).tobytes() in Path("played.raw").read_bytes()
