"""Cross-validate and compare many estimators on many datasets."""
