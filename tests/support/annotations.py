"""Writing small annotated folders, as the usual tools lay them out."""

import json

import numpy as np
from PIL import Image

HEIGHT, WIDTH = 20, 40


def put(path, content=None):
    """Write text, JSON, an array as a picture or, by default, a plain grey image."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if content is None:
        content = np.full((HEIGHT, WIDTH), 100, np.uint8)
    if isinstance(content, np.ndarray):
        Image.fromarray(content).save(path)
    else:
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return path


def voc(*objects, size=(HEIGHT, WIDTH)):
    """Pascal VOC text for `(name, xmin, ymin, xmax, ymax)` objects."""
    body = "".join(
        f"<object><name>{name}</name><bndbox><xmin>{xmin}</xmin><ymin>{ymin}</ymin>"
        f"<xmax>{xmax}</xmax><ymax>{ymax}</ymax></bndbox></object>"
        for name, xmin, ymin, xmax, ymax in objects
    )
    return f"<annotation><size><height>{size[0]}</height><width>{size[1]}</width></size>{body}</annotation>"


def coco(*annotations, names=("a.png",)):
    """COCO content whose annotations are pits in the first image. Category 0 is unused."""
    return {
        "images": [
            {"id": number, "file_name": name, "height": HEIGHT, "width": WIDTH}
            for number, name in enumerate(names)
        ],
        "categories": [{"id": 0, "name": "defects"}, {"id": 1, "name": "pit"}],
        "annotations": [{"image_id": 0, "category_id": 1} | item for item in annotations],
    }


def blank():
    return np.zeros((HEIGHT, WIDTH), np.uint8)


def labels_of(dataset):
    """`{image's path in the folder: [(class, row, col, height, width), ...]}`."""
    return {
        image.path.relative_to(dataset.folder).as_posix(): sorted(
            (one.name, *one.box) for one in image.labels
        )
        for image in dataset.images
    }
