-- The Benchmark's own averages: over a language's data sets, then over languages. As there, a data set in which no completion counts is taken as 100%.
with by_language as (
    select artifact, suite, split_part(condition, '/', 1) as prompts,
           nullif(split_part(condition, '/', 3), '') as outputs, layer, strength, steer_lang, metric,
           avg(coalesce(value, 100)) as value
    from scores
    where metric in ('lpr', 'wpr') and regexp_matches(condition, '^(mono|cross)lingual/')
      and not ends_with(signature, 'language not covered')
    group by all
)
select artifact, suite, prompts, outputs, layer, strength::text as strength, metric,
       round(avg(value), 2) as score
from by_language
group by all
order by suite, artifact, prompts desc, outputs, layer, strength, metric
