"""The contracts of features, stages and heads, and parts as JSON."""

from ser.parts.contracts import Feature, Form, Head, NetworkStage, Part, Stage, TrainingRows

__all__ = ["Feature", "Form", "Head", "NetworkStage", "Part", "Stage", "TrainingRows"]
