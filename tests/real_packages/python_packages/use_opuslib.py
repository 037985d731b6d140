import array

import opuslib
from samples import RATE, pitch, tone

encoder, decoder, sound = opuslib.Encoder(RATE, 1, "audio"), opuslib.Decoder(RATE, 1), tone()
packets = [encoder.encode(sound[at : at + 960].tobytes(), 960) for at in range(0, RATE, 960)]
assert sum(map(len, packets)) < RATE // 4
heard = array.array("h", b"".join(decoder.decode(packet, 960) for packet in packets))
assert abs(pitch(heard) - 440) < 5
