from pathlib import Path

import enchant

# A dictionary of our own, so that the hunspell plugin does the work.
folder = Path(enchant.get_user_config_dir(), "hunspell")
folder.mkdir(parents=True, exist_ok=True)
(folder / "en_ZZ.aff").write_text("SET UTF-8\nSFX S Y 1\nSFX S 0 s .\n")
(folder / "en_ZZ.dic").write_text("1\nparcel/S\n")
words = enchant.Dict("en_ZZ")
assert words.check("parcels") and not words.check("pracel")
assert "parcel" in words.suggest("pracel")
