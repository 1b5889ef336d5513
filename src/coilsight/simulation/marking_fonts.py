"""The openly licensed fonts behind the shipped reader, and others that are kept out of it for testing."""

from collections.abc import Sequence
from pathlib import Path

from coilsight.errors import InputError

SYSTEM_FONTS = Path("/usr/share/fonts")

# File names by Debian package.
TRAINING = {
    "fonts-3270": "3270-Regular.*",
    "fonts-agave": "agave-*.ttf",
    "fonts-anonymous-pro": "Anonymous?Pro.ttf Anonymous?Pro?B.ttf",
    "fonts-b612": "B612-Regular.otf B612-Bold.otf B612Mono-Regular.otf",
    "fonts-cabin": "Cabin-Regular.otf Cabin-Bold.otf",
    "fonts-cantarell": "Cantarell-Regular.otf Cantarell-ExtraBold.otf",
    "fonts-comic-neue": "ComicNeue-Regular.otf ComicNeue-Bold.otf",
    "fonts-dejavu": "DejaVuSans.ttf DejaVuSans-Bold.ttf DejaVuSansMono.ttf DejaVuSansMono-Bold.ttf "
    "DejaVuSansCondensed-Oblique.ttf DejaVuSerif.ttf DejaVuSerif-Bold.ttf",
    "fonts-dosis": "Dosis-Medium.otf Dosis-Bold.otf",
    "fonts-inconsolata": "Inconsolata.otf",
    "fonts-jetbrains-mono": "JetBrainsMono-Regular.ttf JetBrainsMono-ExtraBold.ttf",
    "fonts-jura": "Jura-Bold.otf",
    "fonts-karla": "Karla-Regular.* Karla-Bold.*",
    "fonts-lato": "Lato-Regular.ttf Lato-Black.ttf",
    "fonts-league-mono": "LeagueMono-Regular.otf LeagueMono-Condensed.otf LeagueMono-NarrowBold.otf",
    "fonts-league-spartan": "LeagueSpartan-Regular.otf LeagueSpartan-Bold.otf",
    "fonts-liberation": "Liberation*-Regular.ttf Liberation*-Bold.ttf LiberationSans-Italic.ttf",
    "fonts-mononoki": "mononoki-Regular.ttf mononoki-Bold.ttf",
    "fonts-ocr-a": "OCRA.ttf OCRABold.ttf",
    "fonts-ocr-b": "OCRB.otf OCRBS.otf",
    "fonts-opendin": "OSP-DIN.ttf",
    "fonts-osifont": "osifont.ttf",
    "fonts-play": "Play-Regular.otf Play-Bold.otf",
    "fonts-quicksand": "Quicksand-Medium.ttf",
    "fonts-routed-gothic": "routed-gothic.ttf routed-gothic-narrow.ttf routed-gothic-wide.ttf",
    "xfonts-base": "5x8.pcf.gz 6x9.pcf.gz 6x10.pcf.gz 6x12.pcf.gz 6x13.pcf.gz 6x13B.pcf.gz 7x13.pcf.gz "
    "7x14.pcf.gz 8x13B.pcf.gz 9x15.pcf.gz clR6x10.pcf.gz clR6x12.pcf.gz clR7x10.pcf.gz clB8x10.pcf.gz",
}
HELD_OUT = {
    "fonts-clear-sans": "ClearSans-Regular.ttf ClearSans-Bold.ttf",
    "fonts-crosextra-carlito": "Carlito-Regular.ttf Carlito-Bold.ttf",
    "fonts-go": "Go-Regular.ttf Go-Mono.ttf",
    "fonts-open-sans": "OpenSans-Regular.ttf OpenSans-CondBold.ttf",
    "fonts-oxygen": "Oxygen-Sans.ttf OxygenMono-Regular.ttf",
    "fonts-spleen": "spleen-6x12.pcf.gz",
    "fonts-terminus-otb": "terminus-normal.otb",
}


def font_files(packages: dict[str, str], folder: Path = SYSTEM_FONTS) -> Sequence[Path]:
    """The files of `TRAINING` or `HELD_OUT` under `folder`, in a fixed order."""
    present = {path.name: path for path in sorted(folder.rglob("*"))}
    files, missing = [], []
    for package, patterns in packages.items():
        for pattern in patterns.split():
            found = [path for _, path in sorted(present.items()) if path.match(pattern)]
            files += found
            if not found and package not in missing:
                missing.append(package)
    if missing:
        raise InputError(f"fonts are missing from {folder}; install the Debian packages {' '.join(missing)}")
    return files
