-- The most specific feature per topic and layer: the share of marked spans it fires in, times the share of its activation inside them.
select artifact, model, topic, suite, layer, feature, specificity
from features
where rank = 1
order by model, topic, suite, layer
