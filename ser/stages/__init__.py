"""Fitted transforms between the features and the head."""

from ser.support.imports import exporting

__all__, __getattr__ = exporting(
    __name__,
    {
        "balance": "Balance",
        "cnn": "CNN",
        "codebooks": "Quantise",
        "dictionaries": "WordWeights WordSpace",
        "finetuning": "FineTuned",
        "layers": "ChooseLayers",
        "learned": "LearnedFrontEnd",
        "projection": "PCA Fisher",
        "scaling": "Log Standardise",
        "selection": "CorrelationSelection",
        "summaries": "Resample TrackStatistics Moments",
    },
)
