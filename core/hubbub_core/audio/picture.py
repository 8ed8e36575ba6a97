"""A mel spectrum as a picture."""

import io

import numpy as np
from PIL import Image

from hubbub_core.audio.samples import Floats


def spectrogram_jpeg(power: Floats) -> bytes:
    """(column, band), over the 65 dB below its loudest."""
    from matplotlib import colormaps  # slow to import

    picture = io.BytesIO()
    level_db = 10 * np.log10(power.T + 1e-12)
    loudest_db = max(float(np.quantile(level_db, 0.999)), -70)
    colours = colormaps["magma"]((level_db[::-1] - loudest_db) / 65 + 1, bytes=True)
    Image.fromarray(np.asarray(colours)[..., :3]).save(picture, "jpeg", quality=85)
    return picture.getvalue()
