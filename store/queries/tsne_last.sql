-- t-SNE of the last layer's original and substituted activations, for each substituted layer.
select artifact, model, suite, text_lang, 'from layer ' || layer as panel, condition, x, y
from drift_points
qualify at_layer = max(at_layer) over (partition by artifact)
order by model, suite, text_lang, layer, condition
