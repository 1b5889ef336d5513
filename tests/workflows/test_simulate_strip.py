import json

from coilsight.io.annotations.folder import read_annotations
from coilsight.io.costs import read_costs
from coilsight.io.images import image_shape
from coilsight.io.sources import find_coils
from coilsight.simulation.strip_marks import CLASSES

SMALL = ["simulate", "strip", "--count", 2, "--length-m", 0.6, "--width-px", 256, "--training-images", 5]


def test_what_is_written_can_be_read_by_the_other_commands(cli, tmp_path):
    result = json.loads(cli(*SMALL, "-o", tmp_path, "--backlit", "--json").out)
    coils = find_coils([result["archive"]], archive=True).coils
    assert [coil.coil for coil in coils] == result["coils"]
    for side in ("top", "bottom", "both"):
        assert [image_shape(frame.path) for frame in coils[1].sides[side]] == [(1024, 256), (176, 256)]
    training = read_annotations(result["training"])
    assert sum(training.counts.values()) == result["training_labels"] > 0
    assert len({image.group for image in training.images}) == 2
    assert str(training.pixel_size) == "0.5 x 0.5 mm"
    assert set(read_costs(result["costs"]).classes) >= set(CLASSES)


def test_only_an_earlier_simulation_is_replaced_and_only_when_asked(cli, tmp_path):
    assert cli(*SMALL, "-o", tmp_path).code == 0
    assert "--overwrite" in cli(*SMALL, "-o", tmp_path).err
    assert cli(*SMALL, "-o", tmp_path, "--overwrite", "--count", 1).code == 0
    assert [path.name for path in (tmp_path / "archive").iterdir()] == ["C1001"]
    (tmp_path / "simulation.json").unlink()
    refused = cli(*SMALL, "-o", tmp_path, "--overwrite")
    assert refused.code == 2 and "was not simulated" in refused.err
