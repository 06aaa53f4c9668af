"""Synthesise ten words in many voices, as FOLDER/WORD/VOICE_n.wav or .flac.

    python studies/make_words.py words
    python src/train.py experiment=audio data.path=words 'data.groups="^([^_]+)_"'

It needs the programs espeak-ng, flite and sox. A voice has its own accent and pitch. Each take has
its own speed, loudness, noise, silences, sample rate and format. Real speakers differ far more.
"""

import argparse
import random
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import soundfile

WORDS = "yes", "no", "up", "down", "left", "right", "on", "off", "stop", "go"
ACCENTS = "en-gb", "en-us", "en-gb-scotland", "en-gb-x-gbclan", "en-gb-x-gbcwmd", "en-029"
FLITE = "kal16", "awb", "rms", "slt"  # made from recordings of four people
RATES = 8000, 16000, 22050, 44100


def run(*command: object) -> str:
    words = [str(each) for each in command]
    return subprocess.run(words, check=True, capture_output=True, encoding="utf-8").stdout


def espeak_voices() -> list[str]:
    """Its variants. Those like robosoft2 and robosoft3 are one voice, so one of them is kept."""
    names = sorted(re.findall(r"!v/(\w+)", run("espeak-ng", "--voices=variant")))
    families = {re.sub(r"(?<=\w{4})(\d|f|Robot)$", "", name): name for name in reversed(names)}
    return sorted(name for name in families.values() if name not in ("Mr", "fast"))


def speak(word: str, voice: str, speed: float, path: Path) -> None:
    if voice in FLITE:
        stretch = f"duration_stretch={1 / speed}"
        run("flite", "-voice", voice, "--setf", stretch, "-t", word, "-o", path)
        return
    own = random.Random(voice)
    name, pitch = f"{own.choice(ACCENTS)}+{voice}", own.randint(25, 75)
    run("espeak-ng", "-v", name, "-p", pitch, "-s", round(160 * speed), "-w", path, word)


def record(word: str, voice: str, stem: Path, scratch: Path) -> None:
    take = random.Random(f"{word}/{stem.name}")
    spoken, changed, rate = scratch / "spoken.wav", scratch / "changed.wav", take.choice(RATES)
    speak(word + take.choice(".?!"), voice, take.uniform(0.75, 1.3), spoken)
    effects = ["gain", -12, "speed", take.uniform(0.93, 1.07), "treble", take.uniform(-9, 9)]
    effects += ["pad", take.randrange(20) / 100, take.randrange(20) / 100, "rate", rate]
    run("sox", "-R", spoken, changed, *effects)
    sound, _ = soundfile.read(changed)
    hiss = np.random.default_rng(take.getrandbits(32)).standard_normal(len(sound))
    sound += hiss * sound.std() * 10 ** (-take.uniform(15, 50) / 20)
    sound *= take.uniform(0.05, 0.95) / np.abs(sound).max()
    soundfile.write(stem.with_suffix(".flac" if take.random() < 0.2 else ".wav"), sound, rate)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--takes", type=int, default=2, help="of each word in each voice")
    arguments = parser.parse_args()
    if missing := [name for name in ("espeak-ng", "flite", "sox") if not shutil.which(name)]:
        parser.error(f"Install {' and '.join(missing)} first.")
    voices = [*espeak_voices(), *FLITE]
    with tempfile.TemporaryDirectory() as scratch:
        for word in WORDS:
            (folder := arguments.folder / word).mkdir(parents=True, exist_ok=True)
            for voice in voices:
                for take in range(arguments.takes):
                    record(word, voice, folder / f"{voice}_{take}", Path(scratch))
    print(f"Wrote {len(WORDS)} words in {len(voices)} voices to {arguments.folder}")


if __name__ == "__main__":
    main()
