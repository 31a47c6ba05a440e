-- t-SNE of original and substituted activations at the layers after one substitution.
select artifact, model, suite, text_lang, 'from layer ' || layer as substituted,
       'at layer ' || at_layer as panel, condition, x, y
from drift_points
qualify count(distinct at_layer) over (partition by artifact, text_lang, layer) > 1
order by model, suite, text_lang, layer, at_layer, condition
