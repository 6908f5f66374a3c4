"""Each table's rows, as recipes without a seed."""

import davnet
from benchmarks.ablations.models import small_davnet, small_iassd
from benchmarks.ablations.runs import FEW_ROOMS, ROOMS, Run, scenes_of
from davnet.losses import NearestCentreLossConfig
from davnet.recipes.plus import SCHEDULE
from davnet.samplers import FarthestPointSamplerConfig

STEPS = {"schedule.steps": 1200}
LIDAR_STEPS = {"schedule.steps": 600}
AUTO_STEPS = {1: 300, 3: 1000}
"""By the minutes that `auto` is sized for."""
IDEA_STEPS = {"schedule.steps": 500}


def paper(_):
    base = small_davnet(scenes_of(ROOMS)[0]).replace(STEPS)
    return {row: Run(ROOMS, base.replace(model=model)) for row, model in davnet.recipes.ablations(base.model).items()}


def bins(_):
    base = small_davnet(scenes_of(ROOMS)[0]).replace(STEPS)
    return {
        f"{count} bins": Run(ROOMS, base.replace({"model.refiner.regression.bins": count}))
        for count in (10, 20, 40, 80)
    }


def auto(options):
    """300 steps fit in half of the time that the paper's DAVNet takes."""
    rows = {"the paper's DAVNet": paper(options)["3.7 DAVNet"]}
    for minutes, steps in AUTO_STEPS.items():
        recipe = davnet.recipes.auto(scenes_of(ROOMS)[0], minutes).replace({"schedule.steps": steps})
        rows[f"auto, {steps} steps"] = Run(ROOMS, recipe)
    return rows


def tabletop(options):
    scenes = scenes_of(options.tabletop)[0]
    ours = davnet.recipes.auto(scenes)
    full = small_davnet(scenes).replace(augmentation=ours.augmentation, schedule=ours.schedule).replace(STEPS)
    return {
        "VoteNet": Run(options.tabletop, full.replace({"model.refiner": None})),
        "DAVNet": Run(options.tabletop, full),
    }


def kitti(options):
    rows = {
        "centroid-aware, contextual loss": small_iassd(),
        "D-FPS, contextual loss": small_iassd(FarthestPointSamplerConfig()),
        "centroid-aware, plain loss": small_iassd().replace(
            {"model.vote_loss": NearestCentreLossConfig(weight=1 / 3, beta=1)}
        ),
    }
    # With IA-SSD's own schedule, so few steps give no box an IoU of 0.7.
    schedule = SCHEDULE.replace(batch_size=2)
    return {row: Run(options.kitti, each.replace(schedule=schedule).replace(LIDAR_STEPS)) for row, each in rows.items()}


def ideas(options):
    """`auto`, less one of its ideas in each row."""
    runs = {}
    for name, data in (("rooms", FEW_ROOMS), ("tabletop", options.tabletop)):
        full, sparse = (davnet.recipes.auto(scenes_of(data)[0], minutes=2, sparse=each) for each in (False, True))
        rows = {
            "auto": full,
            "AdamW alone": full.replace({"schedule.optimiser.type": "AdamWConfig"}),
            "weight decay of 0.01": full.replace({"schedule.weight_decay": 0.01}),
            "one pass": full.replace({"model.refiner.passes": 1}),
            "no nearest point": full.replace({"model.refiner.encoder.surface": False}),
            "no pasting": full.replace({"augmentation.pasting": None}),
            "auto-sparse": sparse,
        }
        runs |= {f"{name}: {row}": Run(data, recipe.replace(IDEA_STEPS)) for row, recipe in rows.items()}
    return runs


TABLES = {"paper": paper, "bins": bins, "auto": auto, "tabletop": tabletop, "kitti": kitti, "ideas": ideas}
FOLDERS = {"tabletop": "tabletop", "kitti": "kitti", "ideas": "tabletop"}
"""The option that a table needs, if any."""
