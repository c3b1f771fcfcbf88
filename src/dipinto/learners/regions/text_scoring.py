"""Stage 3: how well boxes match the meaning of a class's label, by the text model."""

from collections.abc import Mapping, Sequence
from itertools import islice

import numpy as np

from dipinto.core.arrays import Floats
from dipinto.core.boxes import expand_boxes
from dipinto.core.images import LazyImage
from dipinto.features.text_image import embed_crop, embed_texts, get_logit_parameters
from dipinto.learners.protocol import Target, TrainingSet
from dipinto.learners.regions.config import RegionsConfig
from dipinto.utils.parallel import map_threaded

# A bare word is in the collection's own language.
PROMPT_TEMPLATES = ("{}", "a photo of a {}.")


def score_box_sets(
    training_set: TrainingSet,
    target: Target,
    images: Sequence[LazyImage],
    box_sets: Sequence[Mapping[int, Floats]],
    config: RegionsConfig,
) -> Floats:
    """Return each set's mean text logit (sets,), from at most `config.text_crop_count` crops.

    Each set maps an index into `images` to a normalized box (4,).
    """
    cache, project_config = training_set.cache, training_set.config
    words = (target.name, *target.aliases[: config.max_text_aliases])
    prompts = [template.format(word) for word in words for template in PROMPT_TEMPLATES]
    scale, bias = get_logit_parameters(cache, project_config)
    text_embedding = embed_texts(prompts, cache, project_config).mean(0)

    def score_box_set(box_set: Mapping[int, Floats]) -> float:
        crops = [
            embed_crop(
                images[index], expand_boxes(xyxy, config.text_crop_margin), cache, project_config
            )
            for index, xyxy in islice(box_set.items(), config.text_crop_count)
        ]
        return float(scale * np.mean(crops, 0) @ text_embedding + bias)

    return np.array(list(map_threaded(score_box_set, box_sets, f"Comparing with {target.name!r}")))
