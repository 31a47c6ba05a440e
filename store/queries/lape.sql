-- How many units each rule finds specific to each language. Under `tang`, one unit can count for several.
select artifact, model, if(suite = 'dense', site || ' units', suite) as suite, rule, lang, layer,
       count(*) filter (specific) as specific
from lape
group by all
order by model, suite, rule, lang, layer
