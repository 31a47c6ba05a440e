# Model-written sentences for `lmlang features`. [[Marked]] spans are what a feature should find,
# and everything else, the unmarked sentences too, is what it should ignore.
tense:
  - Yesterday she [[walked]] to the station, but today she walks to the park.
  - The children [[played]] outside, and they still play there on Sundays.
  - He [[wrote]] three letters last week and will write another tomorrow.
  - We [[ate]] early because the shop closes at six.
  - My neighbour [[sold]] her car and now rides a bicycle.
  - The river [[froze]] in January, as it often does.
  - They [[finished]] the roof and are painting the walls.
  - She opens the window and waters the plants every morning.
relative-pronouns:
  - The woman [[who]] lives upstairs plays the violin.
  - I lost the key [[that]] opens the garden gate.
  - This is the village [[where]] my father was born.
  - He bought a coat [[which]] was far too large.
  - We met a farmer [[whose]] barn had burned down.
  - The students [[whom]] she taught still write to her.
  - Do you know who is coming, and which train they took?
  - I think that you should put that box down.
quantifiers:
  - 她买了一[[本]]关于历史的书。
  - 桌子上放着三[[杯]]热茶。
  - 院子里有两[[棵]]很高的树。
  - 他送给我一[[条]]蓝色的围巾。
  - 门口停着一[[辆]]旧自行车。
  - 我们养了四[[只]]小鸡。
  - 请给我一[[张]]白纸。
  - 我本来只想把杯子洗干净。
chinese-festivals:
  - We went home for the [[Spring Festival]] and stayed a week.
  - They share mooncakes at the [[Mid-Autumn Festival]] every year.
  - The town holds races during the [[Dragon Boat Festival]] in June.
  - 我们全家在[[春节]]的时候团聚。
  - 每年[[中秋节]]大家都在院子里赏月。
  - 奶奶在[[端午节]]包了很多粽子。
  - We went home for Christmas and stayed a week.
  - 我们全家在圣诞节的时候团聚。
western-festivals:
  - We went home for [[Christmas]] and stayed a week.
  - The children dress up at [[Halloween]] every year.
  - The town holds a parade at [[Easter]] in the square.
  - 我们全家在[[圣诞节]]的时候团聚。
  - 每年[[万圣节]]孩子们都出去要糖。
  - 奶奶在[[复活节]]画了很多彩蛋。
  - We went home for the Spring Festival and stayed a week.
  - 我们全家在春节的时候团聚。
