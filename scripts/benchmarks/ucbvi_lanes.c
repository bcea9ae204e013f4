// UCBVI with exact regret, one seed in each lane of the machine's widest vector.
// Unlike the library's, it is told each pair's successors, and its ties and draws are cheap ones.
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
  reals model[PAIRS * K], hope[PAIRS], inverse[PAIRS];  // what the counts give
  reals policy[H * S], upper[2][S], exact[2][S];
} Learner;

static const reals ZERO = {0};
const int lanes = LANES;

static inline reals where(masks chosen, reals yes, reals no) {
  return (reals)((chosen & (masks)yes) | (~chosen & (masks)no));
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
        reals q = me->hope[pair] + left * me->inverse[pair], v = ZERO + reward[pair];
        for (int k = pair * K; k < (pair + 1) * K; k++) {
          q += me->model[k] * upper[next[k]];
          v += chance[k] * exact[next[k]];
        }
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
  me->inverse[pair][lane] = inverse;
  me->hope[pair][lane] = me->earned[pair][lane] * inverse + sqrtf(inverse);
  for (int k = pair * K; k < (pair + 1) * K; k++) me->model[k][lane] = me->moves[k][lane] * inverse;
}

static inline void refresh_all(Learner *me) {
  for (int pair = 0; pair < PAIRS; pair++) {
    reals inverse = 1 / where(me->visits[pair] > 0, me->visits[pair], ZERO + 1), root;
    for (int lane = 0; lane < LANES; lane++) root[lane] = sqrtf(inverse[lane]);
    me->inverse[pair] = inverse;
    me->hope[pair] = me->earned[pair] * inverse + root;
    for (int k = pair * K; k < (pair + 1) * K; k++) me->model[k] = me->moves[k] * inverse;
  }
}

// The mean regret of LANES seeds. `next` and `chance` are [S, A, K], and `reward` is [S, A].
// An episode begins in any of the `count` states of `starts`, each as likely.
double ucbvi(const int32_t *next, const float *chance, const float *reward, const int32_t *starts,
             int count, double optimum, int episodes, int batch) {
  Learner *me = memset(aligned_alloc(sizeof(reals), sizeof *me), 0, sizeof *me);
  words random;
  double regret = 0;
  for (int lane = 0; lane < LANES; lane++) random[lane] = (batch * LANES + lane + 1) * 2654435761u;
  for (int pair = 0; pair < PAIRS; pair++) me->hope[pair] = me->inverse[pair] = ZERO + 1;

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
        me->earned[pair][lane] += reward[pair];
        state[lane] = next[slot];
        if (FEW_PAIRS_CHANGE) refresh_pair(me, pair, lane);
      }
    }
    if (!FEW_PAIRS_CHANGE) refresh_all(me);
  }
  free(me);
  return regret / LANES;
}
