import numpy as np
from PIL import Image

from dipinto.core.images import open_image
from dipinto.visualization.drawing import crop_box, draw_boxes


def test_crop_centers_its_box_without_distortion():
    pixels = np.zeros((200, 300, 3), np.uint8)
    pixels[50:90, 100:180] = 255
    white = crop_box(open_image(pixels, "a"), (100, 50, 180, 90), (100, 100), 0.125)[..., 0] > 127
    assert Image.fromarray(white).getbbox() == (10, 30, 90, 70)


def test_boxes_are_drawn_at_scaled_coordinates():
    image = open_image(np.zeros((400, 800, 3), np.uint8), "a")
    rendered = draw_boxes(image, np.array([[200.0, 100, 600, 300]]), side=400)
    assert Image.fromarray(rendered).getbbox() == (100, 50, 300, 150)
    assert not rendered[60:140, 110:290].any()
