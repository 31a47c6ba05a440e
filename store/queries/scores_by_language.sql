-- Each steered language at its setting with the highest langid, or else quality. Picking the best flatters it.
with own as (
    from pooled_scores
    where subset = 'all' and steer_lang is not null and condition = 'steered'
      and pairs != 'matched' and not regexp_matches(metric, '_(raw|floor)$')
    qualify count(distinct steer_lang) over (partition by artifact) > 1
), best as (
    select distinct on (artifact, steer_lang) artifact, steer_lang, pairs, layer, strength, n
    from own
    where metric not in ('degenerate', 'langid_ceiling')
    order by metric != 'langid', metric, value desc, layer, strength
)
select o.artifact, model, suite, task, length, o.steer_lang, o.layer, o.strength::text as strength,
       b.n, replace(metric, 'langid_', '') as metric,
       printf('%.1f', value) || if(
           low is null or metric in ('langid_ceiling', 'degenerate'), '',
           printf(if(high < 10, ' (%.1f–%.1f)', ' (%.0f–%.0f)'), low, high)
       ) as score
from own o
join best b on (o.artifact, o.steer_lang, o.pairs, o.layer, o.strength)
             = (b.artifact, b.steer_lang, b.pairs, b.layer, b.strength)
order by model, task, length, suite, o.artifact, o.steer_lang,
         not starts_with(o.metric, 'langid'), o.metric != 'degenerate', o.metric
