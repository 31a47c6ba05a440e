"""The sample corpus: model-written articles, parallel in eight languages."""
