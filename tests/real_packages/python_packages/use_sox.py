import sox
from samples import pitch, write_tone

write_tone("tone.wav")
sox.Transformer().speed(2).build_file("tone.wav", "fast.flac")
assert sox.file_info.duration("fast.flac") == 0.5
assert abs(pitch(sox.Transformer().build_array("fast.flac").tolist()) - 880) < 9
