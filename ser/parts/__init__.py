"""The contracts of features, stages and heads, what a fit is handed, and parts as JSON."""

from ser.parts.context import Context, TrainerSettings
from ser.parts.contracts import Feature, Form, Head, NetworkStage, Part, Stage
from ser.parts.inputs import Inputs, in_batches
from ser.parts.rows import Development, TrainingRows
from ser.parts.targets import Classes, Ratings, Votes

__all__ = [
    "Classes",
    "Context",
    "Development",
    "Feature",
    "Form",
    "Head",
    "Inputs",
    "NetworkStage",
    "Part",
    "Ratings",
    "Stage",
    "TrainerSettings",
    "TrainingRows",
    "Votes",
    "in_batches",
]
