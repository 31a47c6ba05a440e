-- How many units fire in each language, specifically or not, and how many in all of them.
with results as (
    -- Firing does not depend on the rule, so one result stands for those with the same inputs.
    select min(artifact) as artifact
    from (select artifact, list(input order by input) as inputs from lineage group by artifact)
    join artifacts on id = artifact
    where kind = 'lape'
    group by inputs, facts, json_extract(params, ['min_count', 'split'])
), units as (
    select artifact, model, if(suite = 'dense', site || ' units', suite) as suite,
           layer, feature, lang, bool_and(active) as active
    from lape semi join results using (artifact)
    group by artifact, model, suite, site, layer, feature, rollup (lang)
)
select artifact, model, suite, coalesce(lang, 'shared by all') as lang, layer,
       count(*) filter (active) as active
from units
group by artifact, model, suite, units.lang, layer
order by model, suite, units.lang nulls last, layer
