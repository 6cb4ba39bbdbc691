"""Fitted classifiers and regressors."""

from ser.support.imports import exporting

__all__, __getattr__ = exporting(
    __name__,
    {
        "by_gender": "ByGender",
        "discriminant": "Discriminant",
        "ecoc": "TreeECOC BayesECOC",
        "gamma": "Gamma GammaECOC",
        "linear": "Linear",
        "mlp": "MLP",
        "nearest": "NearestReference",
        "rbfn": "RBFN ClusteredRBF",
        "ridge": "Ridge",
        "softmax": "Softmax Output",
        "svm": "SVM SVMTree",
        "threshold": "Threshold",
        "voting": "FrameVote",
    },
)
