"""A data set in KITTI's layout, with a camera that is level and 0.25 m ahead of the LiDAR."""

import numpy as np

CALIBRATION = """P2: 700 0 620 0 0 700 180 0 0 0 1 0
R0_rect: 1 0 0 0 1 0 0 0 1
Tr_velo_to_cam: 0 -1 0 0 0 0 -1 0 1 0 0 -0.25
"""
CAR = "Car 0.00 0 -1.77 690 180 860 320 1.50 1.60 4.00 2.00 1.70 10.00 -1.20"
DONT_CARE = "DontCare -1 -1 -10 100 150 200 200 -1 -1 -1 -1000 -1000 -1000 -10"
SEEN, UNSEEN = [[10, -2, -1, 0.5]], [[-10, 0, 0, 0.1], [5, 9, 0, 0.2], [5, 0, 3, 0.3]]


def write_frames(root, labels=f"{CAR}\n{DONT_CARE}\n", part="training", split="val", count=1):
    folders = {name: root / part / name for name in ("velodyne", "calib", *["label_2"] * (labels is not None))}
    for folder in (*folders.values(), root / "ImageSets"):
        folder.mkdir(parents=True, exist_ok=True)
    ids = [f"{i:06d}" for i in range(count)]
    (root / "ImageSets" / f"{split}.txt").write_text("\n".join(ids))
    for frame in ids:
        np.float32(UNSEEN + SEEN).tofile(folders["velodyne"] / f"{frame}.bin")
        (folders["calib"] / f"{frame}.txt").write_text(CALIBRATION)
        if labels is not None:
            (folders["label_2"] / f"{frame}.txt").write_bytes(labels.encode())
    return root
