-- Per layer and language: the units specific to it, active in it, and active in every language.
with units as (
    select *, bool_and(active) over (partition by artifact, layer, feature) as everywhere
    from lape
)
select artifact, model, if(suite = 'dense', site || ' units', suite) as suite, rule, lang, layer,
       count(*) filter (specific) as specific,
       count(*) filter (active) as active,
       count(*) filter (everywhere) as shared
from units
group by all
order by model, suite, lang, layer
