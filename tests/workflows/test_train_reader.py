import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from support.markings import digit_tiles, idx_bytes, printed

import coilsight
from coilsight.marking.alphabet import SYMBOLS
from coilsight.marking.reader import Reader
from coilsight.marking.strips import cut_line
from coilsight.runtime import open_network
from coilsight.simulation.markings import draw_marking

# A font that the shipped reader is sure to get wrong: each digit looks like a letter.
CIPHER = str.maketrans("0123456789", "RAKFGYPEUW")


def ciphered(code, size=36, **options):
    return printed(code.translate(CIPHER), size, spacing=options.pop("spacing", 3), **options)


@pytest.fixture
def folders(tmp_path):
    for digit in "0123456789":
        (folder := tmp_path / "font" / digit).mkdir(parents=True)
        for size in (28, 44):
            Image.fromarray(ciphered(digit, size, margin=6)).save(folder / f"{size}.png")
    return tmp_path / "font"


def photos(folder, pictures):
    folder.mkdir()
    for number, picture in enumerate(pictures.values()):
        Image.fromarray(picture).save(folder / f"{number}.png")
    rows = [f"{number}.png,{code}" for number, code in enumerate(pictures)]
    (folder / "labels.csv").write_text("\n".join(["image,text", *rows]))
    return folder


def texts(pictures, model):
    return coilsight.read(pictures, model=model)["text"].to_list()


@pytest.mark.parametrize("quick", [True, False])
def test_character_folders_teach_a_new_font(folders, tmp_path, quick):
    result = coilsight.train_reader(folders, tmp_path / "m.zip", quick=quick)
    assert (result.characters, result.reader.network) == ("0123456789", None)
    pictures = [
        ciphered("90417"),
        np.rot90(255 - ciphered("2538 660"), 2),
        ciphered("7"),
        ciphered("30467", spacing=-3),
    ]
    pictures.append(np.full((40, 40), 100, np.uint8))
    assert texts(pictures, tmp_path / "m.zip") == ["90417", "2538 660", "7", "30467", ""]


def test_a_few_photos_teach_a_font_without_pytorch(tmp_path):
    source = photos(
        tmp_path / "photos", {code: ciphered(code) for code in ["01234 567", "89012", "34567 89"]}
    )
    script = "import sys, coilsight; sys.modules['torch'] = None; coilsight.train_reader(*sys.argv[1:], quick=True)"
    subprocess.run([sys.executable, "-c", script, source, tmp_path / "m.zip"], check=True)
    assert texts([ciphered("70952", 50), printed("RAKZG")], tmp_path / "m.zip") == ["70952", ""]


def test_the_splitter_keeps_dotted_characters_whole(tmp_path):
    def dotted(code):
        return draw_marking(np.random.default_rng(2), [code], style="dots", wear=0).pixels

    source = photos(tmp_path / "photos", {code: dotted(code) for code in ["01234", "56789", "27150"]})
    taught = coilsight.train_reader(source, tmp_path / "m.zip", quick=True).reader
    assert texts([dotted("90417")], Reader(taught.finder, None, taught.splitter)) == ["90417"]
    assert texts([printed("KB372")], taught) == ["KB372"]


def test_idx_files_teach_their_digits(cli, tmp_path):
    pictures, labels = digit_tiles([24, 40])
    (tmp_path / "my-images-idx3-ubyte").write_bytes(idx_bytes(pictures))
    (tmp_path / "my-labels-idx1-ubyte").write_bytes(idx_bytes(labels.astype(np.uint8)))
    result = cli("train-reader", tmp_path, "-o", tmp_path / "m.zip", "--quick", "--json")
    assert json.loads(result.out)["examples"] == 20
    assert texts(list(digit_tiles([30])[0]), tmp_path / "m.zip") == list("0123456789")


def test_photos_adapt_the_line_network(cli, tmp_path):
    pytest.importorskip("torch")
    picture = printed("47K12")  # This mill's K is its X.
    source = photos(tmp_path / "photos", {"47X12": picture})
    assert cli("train-reader", source, "-o", tmp_path / "m.zip", "--steps", 6).code == 0
    shipped = Reader.load()
    strip = cut_line(picture, shipped.lines(picture, shipped.network)[0].box)

    def lead_of_x(reader):
        logits = open_network(reader.network.onnx).run(None, {"strip": strip[None]})[0][0]
        x, k = (logits[:, SYMBOLS.index(letter) + 1].max() for letter in "XK")
        return x - k

    assert lead_of_x(Reader.load(tmp_path / "m.zip")) > lead_of_x(shipped) + 0.05


def test_simulated_markings_are_ready_to_read(cli, tmp_path):
    assert cli("simulate", "markings", "-o", tmp_path / "sim", "--count", 4, "--wear", 0.1).code == 0
    labels = coilsight.read_table(tmp_path / "sim" / "labels.csv")["text"]
    assert (coilsight.read(tmp_path / "sim", patterns="99999 XXXX")["text"] == labels).sum() >= 3
    assert cli("simulate", "markings", "-o", tmp_path / "sim").code == 2


def test_a_source_without_examples_is_explained(cli, tmp_path):
    result = cli("train-reader", tmp_path, "-o", tmp_path / "m.zip")
    assert (result.code, "no labels.csv" in result.err) == (2, True)
