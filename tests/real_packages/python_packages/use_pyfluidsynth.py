from importlib import metadata

import fluidsynth
import numpy

synth = fluidsynth.Synth(samplerate=44100)
font = metadata.distribution("pretty_midi").locate_file("pretty_midi/TimGM6mb.sf2")
synth.program_select(0, synth.sfload(str(font)), 0, 0)
synth.noteon(0, 69, 100)  # a piano's concert A
hertz = abs(numpy.fft.rfft(synth.get_samples(44100)[::2])).argmax()
assert abs(hertz - 440) < 5, hertz
