-- The Pearson correlation between language vectors at the selected layers, ordered by family.
select c.artifact, c.model, c.suite || if(first_token, ' with first token', '') as suite,
       'layer ' || c.layer as layer, family, lang, other_family, other_lang, correlation
from correlations c
join lineage l on l.input = c.artifact
join layer_scores s on s.artifact = l.artifact and s.layer = c.layer and s.selected
group by all
order by c.model, 3, min(c.layer), family, lang, other_family, other_lang
