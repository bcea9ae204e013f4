// UCBVI with exact regret, one seed in each lane of the machine's widest vector.
// Unlike the library's, it is told each pair's successors, and its ties and draws are cheap ones.
// With n visits, v steps left and sd the deviation of the next value, the bonus is
// sqrt(2 l / n) (1/2 + sd) + (l + 1) v / n, where l is `confidence`.
// The sizes S, A, K and H are macros, given to the compiler.
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX__)
#define LANES 8
#else
#define LANES 4
#endif
#define PAIRS (S * A)
#define FEW_PAIRS_CHANGE (PAIRS > 4 * H)

typedef float reals __attribute__((vector_size(4 * LANES)));
typedef int32_t masks __attribute__((vector_size(4 * LANES)));
typedef uint32_t words __attribute__((vector_size(4 * LANES)));

typedef struct {
  reals moves[PAIRS * K], visits[PAIRS], earned[PAIRS];
  // The counts give these: Q = hope + v per_step + width sd + model . V.
  reals model[PAIRS * K], hope[PAIRS], per_step[PAIRS], width[PAIRS];
  float confidence;
  reals policy[H * S], upper[2][S], exact[2][S];
} Learner;

static const reals ZERO = {0};
const int lanes = LANES;

static inline reals where(masks chosen, reals yes, reals no) {
  return (reals)((chosen & (masks)yes) | (~chosen & (masks)no));
}

static inline reals square_roots(reals squares) {
  reals roots;
  for (int lane = 0; lane < LANES; lane++) roots[lane] = sqrtf(squares[lane]);
  return roots;
}

static inline reals uniform(words *state) {  // Marsaglia's xorshift
  *state ^= *state << 13;
  *state ^= *state >> 17;
  *state ^= *state << 5;
  return __builtin_convertvector((masks)(*state >> 8), reals) * 0x1p-24f;
}

// Plans, and evaluates the plan in the same pass. Its true values end up in exact[0].
static inline void plan(Learner *restrict me, const int32_t *next, const float *chance,
                        const float *reward, words *random) {
  memset(me->upper[H % 2], 0, sizeof me->upper[0]);
  memset(me->exact[H % 2], 0, sizeof me->exact[0]);
  for (int h = H - 1; h >= 0; h--) {
    const reals *upper = me->upper[(h + 1) % 2], *exact = me->exact[(h + 1) % 2];
    reals left = ZERO + (float)(H - h), tie[A];
    for (int a = 0; a < A; a++) tie[a] = 1 + 1e-6f * uniform(random);
    for (int s = 0; s < S; s++) {
      reals best = ZERO - 1, action = ZERO, value = ZERO;
      for (int a = 0; a < A; a++) {
        int pair = s * A + a;
        reals mean = ZERO, mean_square = ZERO, v = ZERO + reward[pair];
        for (int k = pair * K; k < (pair + 1) * K; k++) {
          reals term = me->model[k] * upper[next[k]];
          mean += term;
          mean_square += term * upper[next[k]];
          v += chance[k] * exact[next[k]];
        }
        reals variance = mean_square - mean * mean;
        reals deviation = square_roots(where(variance > 0, variance, ZERO));
        reals q = me->hope[pair] + left * me->per_step[pair] + me->width[pair] * deviation + mean;
        q = where(q < left, q, left) * tie[a];
        masks better = q > best;
        best = where(better, q, best);
        action = where(better, ZERO + (float)a, action);
        value = where(better, v, value);
      }
      me->policy[h * S + s] = action;
      me->upper[h % 2][s] = best;
      me->exact[h % 2][s] = value;
    }
  }
}

static inline void refresh_pair(Learner *me, int pair, int lane) {
  float inverse = 1 / me->visits[pair][lane];
  float width = sqrtf(2 * me->confidence * inverse);
  me->width[pair][lane] = width;
  me->per_step[pair][lane] = (me->confidence + 1) * inverse;
  me->hope[pair][lane] = me->earned[pair][lane] * inverse + width / 2;
  for (int k = pair * K; k < (pair + 1) * K; k++) me->model[k][lane] = me->moves[k][lane] * inverse;
}

static inline void refresh_all(Learner *me) {
  for (int pair = 0; pair < PAIRS; pair++) {
    reals inverse = 1 / where(me->visits[pair] > 0, me->visits[pair], ZERO + 1);
    me->width[pair] = square_roots(2 * me->confidence * inverse);
    me->per_step[pair] = (me->confidence + 1) * inverse;
    me->hope[pair] = me->earned[pair] * inverse + me->width[pair] / 2;
    for (int k = pair * K; k < (pair + 1) * K; k++) me->model[k] = me->moves[k] * inverse;
  }
}

// The mean regret of LANES seeds. `next`, `chance` and `payoff` are [S, A, K]; `reward` is [S, A].
// An episode begins in any of the `count` states of `starts`, each as likely.
double ucbvi(const int32_t *next, const float *chance, const float *payoff, const float *reward,
             const int32_t *starts, int count, double optimum, double confidence, int episodes,
             int batch) {
  Learner *me = memset(aligned_alloc(sizeof(reals), sizeof *me), 0, sizeof *me);
  words random;
  double regret = 0;
  for (int lane = 0; lane < LANES; lane++) random[lane] = (batch * LANES + lane + 1) * 2654435761u;
  me->confidence = confidence;
  refresh_all(me);

  for (int episode = 0; episode < episodes; episode++) {
    plan(me, next, chance, reward, &random);
    reals value = ZERO, first = uniform(&random);
    for (int i = 0; i < count; i++) value += me->exact[0][starts[i]];
    int state[LANES];
    for (int lane = 0; lane < LANES; lane++) {
      regret += optimum - value[lane] / count;
      state[lane] = starts[(int)(first[lane] * count)];
    }
    for (int h = 0; h < H; h++) {
      reals point = uniform(&random);
      for (int lane = 0; lane < LANES; lane++) {
        int pair = state[lane] * A + (int)me->policy[h * S + state[lane]][lane], slot = pair * K;
        float passed = 0;
        for (int k = 0; k < K - 1; k++) {
          passed += chance[pair * K + k];
          slot += point[lane] >= passed;
        }
        me->moves[slot][lane] += 1;
        me->visits[pair][lane] += 1;
        me->earned[pair][lane] += payoff[slot];
        state[lane] = next[slot];
        if (FEW_PAIRS_CHANGE) refresh_pair(me, pair, lane);
      }
    }
    if (!FEW_PAIRS_CHANGE) refresh_all(me);
  }
  free(me);
  return regret / LANES;
}
