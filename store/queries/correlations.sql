-- The Pearson correlation between language vectors, at the selected layers.
select c.artifact, c.model, c.suite, 'layer ' || c.layer as layer, lang, other_lang, correlation
from correlations c
where exists (
    from layer_scores s join lineage l on l.artifact = s.artifact
    where s.selected and l.input = c.artifact and s.layer = c.layer
)
order by c.model, c.suite, c.layer, lang, other_lang
