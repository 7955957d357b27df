"""Synthetic frames of a pen, with ellipses for birds, and COCO datasets of them."""

import json
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from synth.datasets.annotations import Annotation, LabelledImage
from synth.fitting.reference_images import ImageBoxes, ReferenceImage

FRAME_SIZE = (320, 200)
BIRD_COLOUR = (235, 230, 220)


def make_floor_image(seed=0, size=FRAME_SIZE):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).normal(0, 50, size[::-1]), (0, 0), 1.5)
    return (noise[..., None] + (110, 90, 65)).clip(0, 255).astype(np.uint8)


def sample_bird_centres(count, seed):
    return np.random.default_rng(seed).integers(14, np.subtract(FRAME_SIZE, 14), (count, 2)).tolist()


def draw_birds(floor, centres, box_scale=1):
    """Return the image, and the (n, 4) left, top, width and height of the birds."""
    image = floor.copy()
    for centre in centres:
        cv2.ellipse(image, centre, (9, 6), 0, 0, 360, BIRD_COLOUR, -1)
    size = np.array([19, 13]) * box_scale
    return image, np.reshape([(*(np.add(centre, 0.5) - size / 2), *size) for centre in centres], (-1, 4))


def make_reference_frame(image, boxes):
    image_boxes = ImageBoxes(image.shape[1::-1], boxes)
    labelled_image = LabelledImage(Path("synthetic.png"), *image_boxes.size)
    return ReferenceImage(labelled_image, image, image_boxes, image_boxes)


def make_labelled_image(*class_names):
    annotations = tuple(Annotation(name, (1, 1, 9, 9), 81) for name in class_names)
    return LabelledImage(Path("a.png"), *FRAME_SIZE, annotations)


def write_coco_dataset(directory, frames, name="bird"):
    """Write (image, boxes) pairs as a minimal COCO dataset whose only class is `name`."""
    directory.mkdir(parents=True)
    images, annotations = [], []
    for index, (image, boxes) in enumerate(frames):
        Image.fromarray(image).save(directory / f"{index}.jpg", quality=95)
        height, width = image.shape[:2]
        images.append({"id": index, "file_name": f"{index}.jpg", "width": width, "height": height})
        annotations += [{"image_id": index, "category_id": 1, "bbox": list(map(float, box))} for box in boxes]
    document = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": name}]}
    (directory / "annotations.json").write_text(json.dumps(document))
    return directory
