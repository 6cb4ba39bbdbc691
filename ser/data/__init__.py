"""Corpora, folders and manifests to one table of clips; protocols; the DataModule."""

from ser.support.imports import exporting

__all__, __getattr__ = exporting(
    __name__,
    {
        "corpora": "Corpus",
        "emobox": "EmoBoxCorpus",
        "folder": "Folder",
        "manifest": "Manifest",
        "protocols": "BySpeaker Holdout KFold",
        "several": "Several",
        "store": "FeatureStore",
        "subset": "Subset",
        "module": "EmotionDataModule FolderDataModule ManifestDataModule DemoDataModule "
        "BerlinDataModule ShEMODataModule RAVDESSDataModule SAVEEDataModule EMOVODataModule UrduDataModule "
        "CREMADDataModule EmoBoxDataModule",
    },
)
