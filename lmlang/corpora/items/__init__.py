"""Model-written test items: cloze tests per language, and sentences with marked spans."""
