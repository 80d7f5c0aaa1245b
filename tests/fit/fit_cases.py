"""Metrics and callbacks, with their data, for both Keras (ask_keras.py) and tapdbg (tests/e2e/test_fit.py)."""

import numpy as np

ROWS, BATCH = 45, 8


def tables():
    """Labels and predictions by name. Rounding makes ties, and predictions that lie on a threshold."""
    random = np.random.RandomState(5)
    ids = random.randint(0, 4, ROWS)
    scores = np.round(random.dirichlet([1] * 4, ROWS) * 0.75 + 0.25 * np.eye(4)[ids], 1)
    flags = random.rand(ROWS, 3) < 0.4
    chances = np.round(0.7 * random.rand(ROWS, 3) + 0.3 * flags, 2)
    chances[:2] = [[0], [1]]
    amounts = random.randn(ROWS, 2) * [1, 5] + [3, -1]
    pixels = random.randint(0, 3, (ROWS, 5))
    pixel_scores = random.rand(ROWS, 5, 3) + 0.4 * np.eye(3)[pixels]
    made = {
        "binary": (flags[:, :1], chances[:, :1]),
        "logits": (flags[:, :1], random.randn(ROWS, 1) * 3 + flags[:, :1]),
        "multi_label": (flags, chances),
        "one_hot": (np.eye(4)[ids], scores),
        "ids": (ids, scores),
        "amounts": (amounts, amounts + random.randn(ROWS, 2)),
        "pixels": (pixels, pixel_scores),
        "one_hot_pixels": (np.eye(3)[pixels], pixel_scores),
        "predicted_ids": (pixels, random.randint(0, 4, (ROWS, 5))),
    }
    return {name: [np.asarray(part, np.float32) for part in pair] for name, pair in made.items()}


def sample_weights():
    return np.random.RandomState(6).randint(0, 9, ROWS).astype(np.float32) / 4


def metric(kind, **options):
    return {"type": kind, **options}


THRESHOLDED = [
    *(metric(kind) for kind in ("TruePositives", "FalsePositives", "TrueNegatives", "FalseNegatives")),
    metric("Precision"),
    metric("Recall", thresholds=[0.7, 0.2, 0.4]),
    metric("FalseNegatives", thresholds=[0.0, 1.0]),
    *(
        metric("AUC", curve=curve, summation_method=method)
        for curve in ("ROC", "PR", "PRGAIN")
        for method in ("interpolation", "minoring", "majoring")
    ),
    metric("AUC", num_thresholds=3),
    metric("AUC", thresholds=[0.6, 0.15, 0.3]),
    metric("PrecisionAtRecall", recall=0.8),
    metric("RecallAtPrecision", precision=0.7, num_thresholds=11),
    metric("SensitivityAtSpecificity", specificity=0.9),
    metric("SpecificityAtSensitivity", sensitivity=0.3, num_thresholds=1),
]
METRICS = {
    "binary": [*THRESHOLDED, metric("F1Score", threshold=0.5), metric("BinaryAccuracy", threshold=0.3)],
    "logits": [metric("AUC", from_logits=True), metric("BinaryCrossentropy", from_logits=True)],
    "multi_label": [
        metric("AUC"),
        metric("AUC", multi_label=True, num_labels=3),
        metric("AUC", multi_label=True, curve="PR", label_weights=[1, 0.5, 3]),
        metric("AUC", label_weights=[1, 0.5, 3]),
        metric("Precision", class_id=2),
        metric("ConcordanceCorrelation"),
        metric("PrecisionAtRecall", recall=0.5, class_id=1),
        metric("FBetaScore", beta=2.0, threshold=0.4, average="micro"),
    ],
    "one_hot": [
        *(metric("F1Score", average=average) for average in (None, "micro", "macro", "weighted")),
        metric("Precision", top_k=2),
        metric("Recall", top_k=1, class_id=3),
        metric("Recall", top_k=2, thresholds=0.3),
        metric("TopKCategoricalAccuracy", k=2),
        metric("CategoricalAccuracy"),
        metric("PearsonCorrelation"),
    ],
    "ids": [metric("SparseTopKCategoricalAccuracy", k=k) for k in (1, 2, 5)],
    "amounts": [
        metric("RootMeanSquaredError"),
        metric("MeanAbsoluteError"),
        metric("R2Score"),
        metric("R2Score", class_aggregation=None),
        metric("R2Score", class_aggregation="variance_weighted_average", num_regressors=3),
    ],
    "pixels": [
        metric("MeanIoU", num_classes=3, sparse_y_pred=False),
        metric("IoU", num_classes=4, target_class_ids=[1, 3], sparse_y_pred=False, ignore_class=0),
        metric("SparseCategoricalAccuracy"),
    ],
    "one_hot_pixels": [
        metric("OneHotMeanIoU", num_classes=3),
        metric("OneHotIoU", num_classes=3, target_class_ids=[2]),
    ],
    "predicted_ids": [metric("MeanIoU", num_classes=3), metric("BinaryIoU", threshold=1.0, target_class_ids=[1])],
}

# What each callback follows, epoch by epoch.
COURSE = [5, 4, 4.5, 3.95, 3.97, 4.1, 3, 3, 3.2, 3.1, 2.99, 3.3, 3.4, 3.5, 3.6, 2, 2.5, 2.6]
CALLBACKS = [
    {"type": "EarlyStopping", "mode": "min"},
    {"type": "EarlyStopping", "mode": "min", "patience": 3, "restore_best_weights": True},
    {"type": "EarlyStopping", "mode": "min", "patience": 3, "min_delta": 0.1},
    {"type": "EarlyStopping", "mode": "min", "patience": 4, "baseline": 3.5},
    {"type": "EarlyStopping", "mode": "min", "patience": 9, "restore_best_weights": True},
    {"type": "EarlyStopping", "mode": "max", "patience": 2, "start_from_epoch": 6, "restore_best_weights": True},
    {"type": "ReduceLROnPlateau", "mode": "min", "patience": 1},
    {"type": "ReduceLROnPlateau", "mode": "min", "patience": 0, "factor": 0.5, "cooldown": 2},
    {"type": "ReduceLROnPlateau", "mode": "min", "patience": 2, "factor": 0.5, "min_delta": 0.1, "min_lr": 0.2},
    {"type": "ReduceLROnPlateau", "mode": "max", "patience": 3, "factor": 0.3, "cooldown": 1},
]
