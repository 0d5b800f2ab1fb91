"""Every constant of the method. `python -m benchmarks.ablation` measures what each is worth.

A "deviation" is a standard deviation, and a score is the square of a share of a limit. The "span"
is the length of the baseline so far, and a model is "seasoned" as that nears two weeks.
"""

DAY = 86_400.0

# Time
OPENING_ROWS = 500  # held, to choose channels and start the moments; "auto" judges from here on
LONGEST_SPAN = 14 * DAY  # "auto" learns for this long, and averages grow no slower after it
CYCLE_TIME = 2 * DAY  # until this age, "auto" takes what comes and goes for the machine's cycle
UNTIMED_SPACING = 600.0  # seconds that a row with no time stands for
GAP_SPACINGS = 5  # a longer wait than this many usual ones is a gap
SHORT_STOP = 1 / 150  # of a baseline: counted towards it, or a logger that sleeps would never end
SOLVE_GROWTH = 1 / 8  # the next solve comes when the rows have grown by this share,
LONGEST_SOLVE = 1 / 2  # or after this share of the longest span,
SOLVE_ROWS = 50  # but no sooner than this,
SOLVE_LEVERAGE = 4.0  # unless new conditions have taught as much as this many unknown terms

# Each average reaches back over a share of the span, or else over so many rows if that is more.
SHIFT_SHARE, SHIFT_ROWS = 1 / 50, 10.0  # 7 hours of two weeks, so that gusts and cycles cancel
WEAR_SHARE, WEAR_ROWS = 1 / 5, 25.0
LEVEL_SHARE, LEVEL_ROWS = 5.0, 1500.0  # a change that takes longer is wear, and no alarm
LEVEL_AGE = 1 / 4  # of all rows: the level's reach at most, for warm-ups; seasoning adds up to 1
CLIP = 1.2  # a row moves an average by at most this many usual surprises, so a spike cannot
NOISE_CLIP = 2.5  # the same, for the average size of the surprises

# Conditions
LAGS = (120.0, 1700.0, 11_700.0)  # seconds: a coil, a bearing and a casing
PIECES, LAGGED_PIECES = 72, 48  # straight pieces of curve, shared among all conditions
MOST_PIECES = 16  # for one condition
PAIRED_CONDITIONS = 6  # up to this many, their products are terms too
RIDGE, LAG_RIDGE = 1e-5, 1e-4  # so small that a curve may do anything where it has not been seen
MARGIN = 0.2  # of a condition's range: how far its curve runs on before the range is doubled,
MARGIN_ROWS = 100  # and for how long
STRANGE = 10.0  # under "auto", an alarm under conditions this new is put down to them, and learned
STRETCHES = 28.0  # in a span, whose errors are unrelated: half days, in two weeks
NEW = 0.1  # conditions are learned until their leverage is this share of the baseline's average
WARM = 0.999  # an alarm after a stop teaches no curve until the slowest lag has come this far
OPENING_TRUST = 0.25  # the opening rows fitted the curves, so their residuals look too small
YOUTH_FADING = 2.0  # young curves err more, so a baseline's row counts by its age to this power

# What a variance is taken to be, beyond what was measured
NOISE_FLOOR = 1e-4  # of a sensor's variance, so that exact relations leave room for rounding
DIGIT_FLOOR = 0.6  # of the last digit: sensors that log whole degrees differ by one for months
CURVE_FLOOR = 0.36  # of a sensor's slow deviation: the curves err for each sensor apart
WEAR_CURVE_FLOOR = 2.15  # the same for wear, which spans seasons
WEAR_FAST_SHARE = 0.2  # with conditions, only this much of the fast variance is in wear's unit
SHIFT_FLOOR = 0.1  # deviations of a feature: a smaller shift may be certain, but is no fault
SHIFT_SAMPLES = 30.0  # independent ones: with this many, a feature's slow variance is doubled
WEAR_SAMPLES = 60.0  # the same for wear
CROWD = 5.0  # features with under half of SHIFT_SAMPLES: so many double an unseasoned variance
MOST_DOUBT = 1e4  # times a variance
UNSEASONED = 1.8  # times a variance, added where the span is far short of two weeks

# A brief baseline shows little of a slow feature, which may be a warm-up or a random walk.
BRIEF_ROWS = 700.0  # an unseasoned span of this many is half brief
WANDER_SAMPLES = 200.0  # independent ones: a feature with fewer is followed, so only a jump alarms
WANDER_TRUST = 0.4  # the share of its doubt, as a power, that following it takes away
WANDER_JUMP = 4.5  # deviations of its usual surprise: a greater one is not followed

# Limits
SHIFT_LIMIT = 3.2  # deviations, of one sensor given the others
CHANCE = 4.26  # deviations that leave 1 in 100,000, for a χ² limit on all features together
JOINT_LIMIT, JUMP_LIMIT = 1.4, 4.0  # times that limit: for the shift, and for a row by itself
NOISE_LIMIT = 4.6  # times the root of the number of features, on top of the usual noise
WEAR_LIMIT = 3.0  # deviations
WEAR_PER_FEATURE = 0.2  # added to its square, since each feature wanders a little
RAISE_ROWS = 3  # in a row over the limit; a spike makes two
CLEAR = 0.75  # of a limit: an alarm or a drift ends under this,
CLEAR_SHARE = 0.2  # once that has lasted for this share of the alarm, up to the shift's reach
MENDED = 0.25  # a row with this share of an average's score shows that the cause has gone
REPAIR = 0.6  # of the limit: a level beyond this is a change, and undoing that part is no fault

# Limits that learn from what passes by itself
SUSPECT = 0.5  # a higher score may be the start of a fault: it teaches no curve, and is remembered
RETURNED = 0.7  # deviations: if its sensor then comes back within this, that one's limit widens
TOLERANCE_GAIN = 2.5  # by peak / SUSPECT to this power, times the deviation that conditions leave,
ALARM_GAIN = 0.2  # or by an alarm's peak to this power, since even the best curves err,
TOLERANCE_STEP, MOST_TOLERANCE = 2.0, 5.0  # but by no more than this at a time, and in all
PLAIN_FAULT = 100.0  # a higher score widens nothing
JUMP_MARGIN, NOISE_MARGIN = 9.0, 2.0  # times the largest jump and most noise that passed safely
MEMORY_SPANS = 25.0  # tolerances and peaks fade over this many spans

# Sensors
LIVELY_CHANGES = 16  # a channel can stick, or be a counter, once it has changed this often
WILD_FACTOR = 1e4  # times the largest magnitude in the opening rows
LONG_ABSENCE = 10  # rows, after which a sensor's averages follow the other sensors'
