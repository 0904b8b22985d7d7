"""The ops of object detectors."""

import numpy as np

from support.op_check import Lod, Op, check_ops

random = np.random.default_rng(5)
VARIANCES = [0.1, 0.1, 0.2, 0.3]
FLAGS = (False, True)


def normal(*shape):
    return random.standard_normal(shape).astype(np.float32)


def uniform(*shape):
    return random.random(shape, np.float32)


def boxes(*shape, side=20):
    corner = uniform(*shape, 2) * side / 2
    return np.concatenate([corner, corner + (uniform(*shape, 2) + 0.1) * side / 2], -1)


def i32(*values):
    return np.array(values, np.int32)


def test_priors():
    maps = {"Input": normal(1, 2, 3, 4), "Image": normal(1, 3, 30, 50)}
    outputs = ("Boxes", "Variances")
    sizes = {"min_sizes": [4.0, 9.0], "aspect_ratios": [2.0, 1.0, 0.5, 3.0], "variances": VARIANCES}
    dense = {"fixed_sizes": [4.0, 30.0], "fixed_ratios": [1.0, 2.0], "densities": [3, 1]}
    anchors = {"anchor_sizes": [32.0, 50.0], "aspect_ratios": [0.5, 1.0], "stride": [8.0, 16.0]}
    cases = [
        Op("prior_box", maps, sizes | {"step_w": 7.0, "step_h": 8.0, "offset": 0.25}, outputs),
        Op(
            "anchor_generator",
            {"Input": maps["Input"]},
            anchors | {"variances": VARIANCES},
            ("Anchors", "Variances"),
        ),
    ]
    for flag in FLAGS:
        attrs = {
            "max_sizes": [8.0, 40.0],
            "flip": flag,
            "clip": flag,
            "min_max_aspect_ratios_order": flag,
        }
        cases.append(Op("prior_box", maps, sizes | attrs, outputs))
        attrs = {"variances": VARIANCES, "clip": flag, "flatten_to_2d": flag}
        cases.append(Op("density_prior_box", maps, dense | attrs, outputs))
    check_ops(cases)


def test_coding():
    cases = []
    for given, variance in [({}, []), ({}, VARIANCES), ({"PriorBoxVar": uniform(5, 4) + 0.1}, [])]:
        for code, target, axis in [
            ("encode", boxes(3), 0),
            ("decode", normal(2, 5, 4), 0),
            ("decode", normal(5, 2, 4), 1),
        ]:
            attrs = {
                "code_type": f"{code}_center_size",
                "axis": axis,
                "variance": variance,
                "box_normalized": bool(variance),
            }
            cases.append(
                Op(
                    "box_coder",
                    given | {"PriorBox": boxes(5), "TargetBox": target},
                    attrs,
                    ["OutputBox"],
                )
            )
    images = np.array([[10, 12, 1], [30, 25, 2]], np.float32)
    operands = {"Input": Lod(boxes(5, 2) - 3, [[0, 2, 5]]), "ImInfo": images}
    cases.append(Op("box_clip", operands, {}, ["Output"]))
    for flag in FLAGS:
        operands = {"X": normal(2, 2 * (8 + flag), 3, 4), "ImgSize": i32([90, 120], [64, 48])}
        attrs = {
            "anchors": [10, 13, 30, 60],
            "class_num": 3,
            "conf_thresh": 0.4,
            "clip_bbox": flag,
            "scale_x_y": 1.2,
            "iou_aware": flag,
        }
        cases.append(Op("yolo_box", operands, attrs, ("Boxes", "Scores"), atol=1e-4))
    check_ops(cases)


def test_suppression():
    shared = {"BBoxes": boxes(2, 30), "Scores": uniform(2, 3, 30)}
    own = {"BBoxes": boxes(12, 3), "Scores": uniform(12, 3)}
    cases = [Op("nms", {"Boxes": boxes(30)}, {"iou_threshold": 0.2}, ["KeepBoxesIdxs"])]
    for least, per_class, per_image, flag in [
        (0.3, -1, -1, True),
        (0.1, 9, 7, False),
        (2.0, 5, 5, True),
    ]:
        attrs = {
            "score_threshold": least,
            "nms_top_k": per_class,
            "keep_top_k": per_image,
            "normalized": flag,
            "background_label": -flag,
        }
        adaptive = attrs | {"nms_threshold": 0.7, "nms_eta": 0.8}
        counted = ("Out", "Index", "NmsRoisNum")
        decay = {"use_gaussian": flag, "post_threshold": 0.2}
        cases += [
            Op("multiclass_nms", shared, attrs),
            Op("multiclass_nms", {slot: Lod(x, [[0, 5, 12]]) for slot, x in own.items()}, attrs),
            Op("multiclass_nms2", shared, adaptive, ("Out", "Index")),
            Op("multiclass_nms3", shared, adaptive, counted),
            Op("multiclass_nms3", own | {"RoisNum": i32(8, 4)}, attrs, counted),
            Op("matrix_nms", shared, attrs | decay, ("Out", "Index", "RoisNum")),
        ]
    check_ops(cases)


def test_proposals():
    network = {
        "Scores": uniform(2, 3, 4, 5),
        "BboxDeltas": normal(2, 12, 4, 5),
        "Anchors": boxes(4, 5, 3, side=40),
        "Variances": uniform(4, 5, 3, 4),
    }
    images = np.array([[30, 35, 1], [40, 25, 2]], np.float32)
    outputs = ("RpnRois", "RpnRoiProbs", "RpnRoisNum")
    cases = []
    for flag, size in [(False, 3.0), (True, 3.0), (True, 99.0)]:
        attrs = {
            "pre_nms_topN": 40,
            "post_nms_topN": 9,
            "nms_thresh": 0.4,
            "min_size": size,
            "eta": 1.0,
        }
        cases += [
            Op("generate_proposals", network | {"ImInfo": images}, attrs, outputs),
            Op(
                "generate_proposals_v2",
                network | {"ImShape": images[:, :2].copy()},
                attrs | {"pixel_offset": flag},
                outputs,
            ),
        ]
    levels = {"min_level": 2, "max_level": 4, "refer_level": 3, "refer_scale": 8}
    offsets = [[0, 4, 9]]
    rois = [boxes(9), boxes(9)]
    scores = [uniform(9, 1), uniform(9, 1)]
    cases += [
        Op(
            "distribute_fpn_proposals",
            {"FpnRois": Lod(boxes(9, side=40), offsets)},
            levels,
            {"MultiFpnRois": 3, "RestoreIndex": 1},
        ),
        Op(
            "distribute_fpn_proposals",
            {"FpnRois": boxes(9, side=40), "RoisNum": i32(4, 5)},
            levels | {"pixel_offset": False},
            {"MultiFpnRois": 3, "RestoreIndex": 1, "MultiLevelRoIsNum": 3},
        ),
        Op(
            "collect_fpn_proposals",
            {
                "MultiLevelRois": [Lod(x, offsets) for x in rois],
                "MultiLevelScores": [Lod(x, offsets) for x in scores],
            },
            {"post_nms_topN": 10},
            ["FpnRois"],
        ),
        Op(
            "collect_fpn_proposals",
            {
                "MultiLevelRois": rois,
                "MultiLevelScores": scores,
                "MultiLevelRoIsNum": [i32(4, 5), i32(7, 2)],
            },
            {"post_nms_topN": 99},
            ["FpnRois", "RoisNum"],
        ),
    ]
    check_ops(cases)


def test_roi_align():
    rois = boxes(5, side=30) - 4
    check_ops(
        Op(
            "roi_align",
            {"X": normal(2, 3, 8, 9)} | given,
            {
                "pooled_height": 2,
                "pooled_width": 3,
                "spatial_scale": 0.5,
                "sampling_ratio": samples,
                "aligned": aligned,
            },
            grad=["X"],
        )
        for given in ({"ROIs": Lod(rois, [[0, 2, 5]])}, {"ROIs": rois, "RoisNum": i32(4, 1)})
        for samples in (-1, 2)
        for aligned in FLAGS
    )


def test_pooling_whole_pixels_of_boxes():
    rois = boxes(5, side=30) - 4
    attrs = {"pooled_height": 2, "pooled_width": 3, "spatial_scale": 0.5}
    check_ops(
        Op(kind, {"X": normal(2, 12, 8, 9)} | given, attrs | more, outputs, ["X"])
        for given in ({"ROIs": Lod(rois, [[0, 2, 5]])}, {"ROIs": rois, "RoisNum": i32(4, 1)})
        for kind, more, outputs in [
            ("roi_pool", {}, ["Out", "Argmax"]),
            ("psroi_pool", {"output_channels": 2}, ["Out"]),
        ]
    )


def test_overlaps_and_polygons():
    cases = [
        Op("iou_similarity", {"X": x, "Y": boxes(4)}, {"box_normalized": flag})
        for x, flag in [(boxes(5), True), (Lod(boxes(5), [[0, 2, 5]]), False)]
    ]
    cases.append(Op("polygon_box_transform", {"Input": normal(2, 4, 3, 5)}, {}, ["Output"]))
    check_ops(cases)
