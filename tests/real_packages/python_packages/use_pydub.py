from pydub import AudioSegment
from samples import pitch, write_tone

write_tone("tone.wav")
AudioSegment.from_wav("tone.wav").export("tone.mp3", format="mp3")
sound = AudioSegment.from_mp3("tone.mp3")
assert abs(len(sound) - 1000) < 60
assert abs(pitch(sound.get_array_of_samples()) - 440) < 5
