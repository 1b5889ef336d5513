import shutil

import pytest
from PIL import Image
from support.spots import save, spotted, true_class

import coilsight
from coilsight import InputError
from coilsight.io.crop_files import read_crop
from coilsight.workflows.crops import is_crops_folder, train_on_crops
from coilsight.workflows.inspection_model import InspectionModel

PIXELS = spotted()


def classes_in(folder):
    return {true_class(PIXELS, *read_crop(path).box[:2]) for path in folder.iterdir()}


@pytest.fixture(scope="module")
def unsorted(tmp_path_factory):
    root = tmp_path_factory.mktemp("crops")
    frame = save(root / "a.png", PIXELS)
    return coilsight.inspect(frame, root / "out", coil="../x", pixel_size=0.5, crops=True).files["crops"]


@pytest.fixture
def named(unsorted, tmp_path):
    """The folders as a person would rename them."""
    for number, folder in enumerate(sorted(unsorted.glob("group-*"))):
        (name,) = classes_in(folder)
        shutil.copytree(folder, tmp_path / "named" / f"{name.title() if name == 'none' else name} ({number})")
    return tmp_path / "named"


def test_each_folder_holds_one_kind_of_mark(unsorted):
    assert len(list(unsorted.glob("group-*/*.png"))) == len(coilsight.detect(PIXELS))
    assert all(len(classes_in(folder)) == 1 for folder in unsorted.glob("group-*"))
    assert is_crops_folder(unsorted) and not is_crops_folder(unsorted.parent.parent / "absent")


def test_renamed_folders_train_a_model_that_classifies_new_strip(named, tmp_path):
    Image.new("L", (9, 9)).save(next(named.iterdir()) / "edited.png")
    with pytest.warns(UserWarning, match=r"edited\.png"):
        trained = train_on_crops(named, tmp_path / "line.model", method="knn")
    assert trained.summary()["left_out"] == 1 and "optimistic" in trained.lines()[1]
    model = InspectionModel.load(tmp_path / "line.model")
    assert (model.classes, str(model.pixel_size)) == (("none", "pit", "scale"), "0.5 x 0.5 mm")
    fresh = spotted(seed=9)
    defects = coilsight.inspect(save(tmp_path / "b.png", fresh), model=model).defects
    assert len(defects) > 50
    assert defects["class"].to_list() == [
        true_class(fresh, *at) for at in defects.select("row", "col").rows()
    ]


def test_folders_must_be_named_first(unsorted):
    with pytest.raises(InputError, match="rename the group-NN folders"):
        train_on_crops(unsorted)


def test_a_crop_in_two_classes_is_named(named):
    shutil.copy(next(named.glob("pit*/*.png")), next(named.glob("scale*")))
    with pytest.raises(InputError, match="in two classes"):
        train_on_crops(named)


def test_sorted_crops_are_never_overwritten(unsorted):
    with pytest.raises(InputError, match="someone has sorted"):
        coilsight.inspect(unsorted.parents[1] / "a.png", unsorted.parent, crops=True, overwrite=True)
