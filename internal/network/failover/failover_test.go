package failover

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/driver"
)

const never = 24 * time.Hour

var (
	errDown     = errors.New("connection refused")
	errBroken   = errors.New("nonsense")
	errCut      = errors.New("connection reset")
	errPassword = errors.New("wrong password")
)

// A server is how the node at one address behaves. The zero server is healthy.
type server struct {
	dialErr, questionErr       error
	greeting, answer, throttle time.Duration
}

type conn struct {
	world *world
	addr  string
	cut   bool
}

func (c *conn) Close() error {
	c.world.locked(func() { delete(c.world.open, c) })
	return nil
}

// A world is a pool and the servers that it reaches, in fake time. Its addresses are a host and the port 1.
type world struct {
	*testing.T
	pool  *Pool[*conn]
	start time.Time

	mu        sync.Mutex
	servers   map[string]server
	ips       map[string][]string
	muteEnds  map[string]time.Time
	open      map[*conn]bool
	dialled   []string
	greetings int
	asked     []string
}

// run checks at the end that Reset leaves no connection. synctest checks the same of goroutines.
func run(t *testing.T, seeds string, servers map[string]server, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, start: time.Now(), servers: map[string]server{}, muteEnds: map[string]time.Time{}, open: map[*conn]bool{}}
		maps.Copy(w.servers, servers)
		config := Config[*conn]{
			Resolve: w.resolve, Dial: w.dial, Greet: w.greet, Mutes: w,
			Final:    func(err error) bool { return errors.Is(err, errPassword) },
			Throttle: func(c *conn) time.Duration { return w.server(c.addr).throttle },
		}
		for seed := range strings.FieldsSeq(seeds) {
			config.Seeds = append(config.Seeds, " "+seed+":1 ")
		}
		w.pool = New(config)
		test(w)
		w.pool.Reset()
		require.Empty(t, w.open)
	})
}

func (w *world) locked(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

func (w *world) server(host string) (s server) {
	w.locked(func() { s = w.servers[host] })
	return s
}

func (w *world) set(host string, s server) { w.locked(func() { w.servers[host] = s }) }

func (w *world) Left(id string) (left time.Duration) {
	w.locked(func() { left = max(time.Until(w.muteEnds[id]), 0) })
	return left
}

func (w *world) Mute(id string, wait time.Duration) {
	w.locked(func() { w.muteEnds[id] = time.Now().Add(wait) })
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}

func (w *world) resolve(ctx context.Context, host string) ([]string, error) {
	if host == "unresolvable" {
		return nil, sleep(ctx, never)
	}
	if ips, ok := w.ips[host]; ok {
		return ips, nil
	}
	return []string{host}, nil
}

func (w *world) dial(_ context.Context, _ driver.Node, addr string) (*conn, error) {
	c := &conn{world: w, addr: strings.TrimSuffix(addr, ":1")}
	w.locked(func() { w.dialled = append(w.dialled, c.addr) })
	if c.addr == "panicking" {
		panic("damaged")
	}
	if err := w.server(c.addr).dialErr; err != nil {
		return nil, err
	}
	w.locked(func() { w.open[c] = true })
	return c, nil
}

func (w *world) greet(ctx context.Context, c *conn) error {
	w.locked(func() { w.greetings++ })
	if c.cut {
		return errCut
	}
	return sleep(ctx, w.server(c.addr).greeting)
}

func (w *world) question(ctx context.Context, c *conn) error {
	w.locked(func() { w.asked = append(w.asked, c.addr) })
	if c.cut {
		return errCut
	}
	s := w.server(c.addr)
	return errors.Join(sleep(ctx, s.answer), s.questionErr)
}

func nodeAt(host string) driver.Node { return driver.Node{ID: host, Addr: host + ":1"} }

func (w *world) learn(hosts string) {
	var nodes []driver.Node
	for host := range strings.FieldsSeq(hosts) {
		nodes = append(nodes, nodeAt(host))
	}
	w.pool.Learn(nodes)
}

func (w *world) try(timeout time.Duration, subjects ...string) error {
	ctx, cancel := context.WithTimeout(w.Context(), timeout)
	defer cancel()
	w.start = time.Now()
	return w.pool.Ask(ctx, w.question, subjects...)
}

// ask asks about each subject in turn, and returns the nodes that answered.
func (w *world) ask(subjects string) string {
	w.Helper()
	var answerers []string
	for subject := range strings.FieldsSeq(subjects) {
		require.NoError(w, w.try(30*time.Second, subject))
		answerers = append(answerers, w.asked[len(w.asked)-1])
	}
	return strings.Join(answerers, " ")
}

// took returns how long the last question took.
func (w *world) took() time.Duration { return time.Since(w.start) }

func TestNewSubjectsShareOneConnection(t *testing.T) {
	run(t, "seed", nil, func(w *world) {
		w.learn("a b c")
		require.Equal(w, "a a a", w.ask("x y z"))
		require.Equal(w, []string{"a"}, w.dialled)
		require.Equal(w, 1, w.greetings)
	})
}

func TestAQuestionThatIsAskedAgainGoesToEachNodeInTurn(t *testing.T) {
	run(t, "seed", nil, func(w *world) {
		w.learn("a b c")
		require.Equal(w, "a b c a b c", w.ask("x x x x x x"))
		require.Len(w, w.dialled, 3)
	})
}

func TestQuestionsInBetweenDoNotBringASubjectBackToTheSameNode(t *testing.T) {
	run(t, "seed", nil, func(w *world) {
		w.learn("a b")
		require.Equal(w, "a a b b a a", w.ask("x y x y x y"))
	})
}

func TestAFailureSendsTheQuestionOnAtOnceAndOthersAvoidThatNode(t *testing.T) {
	run(t, "seed", map[string]server{"a": {dialErr: errDown}, "b": {questionErr: errBroken}}, func(w *world) {
		w.learn("a b c")
		require.Equal(w, "c", w.ask("x"))
		require.Zero(w, w.took())
		require.Equal(w, "c", w.ask("y"))
		require.Equal(w, []string{"a", "b", "c"}, w.dialled)
		require.Len(w, w.open, 1)

		w.set("a", server{})
		require.Equal(w, "a", w.ask("x"), "a node that failed still gets its turn")
	})
}

func TestTheSeedsAreAskedOnlyWhenNoKnownNodeAnswers(t *testing.T) {
	run(t, "seed", nil, func(w *world) {
		w.learn("a")
		require.Equal(w, "a a", w.ask("x x"))
		w.set("a", server{questionErr: errBroken})
		require.Equal(w, "seed", w.ask("x"))
		require.Empty(w, w.open, "a seed's connection is not kept")
	})
}

func TestTheErrorHasEveryFailureAndShowsTheFirstFew(t *testing.T) {
	servers := map[string]server{"seed": {questionErr: errBroken}}
	for host := range strings.FieldsSeq("a b c d e f") {
		servers[host] = server{dialErr: errDown}
	}
	run(t, "seed seed", servers, func(w *world) {
		w.learn("a b c d e f")
		err := w.try(time.Second)
		require.ErrorIs(w, err, errBroken)
		require.Regexp(w, `^no node answered: a:1: connection refused; .*e:1: connection refused; and 2 more$`, err.Error())
		failures, _ := errors.AsType[Failures](err)
		require.Equal(w, Failure{ID: "f", Addr: "f:1", Err: errDown}, failures[5])
		require.True(w, failures[6].Seed && failures[6].Greeted)
	})
}

func TestASlowSeedIsJoinedByTheNextAndTheFirstToGreetIsAsked(t *testing.T) {
	slow := server{greeting: 2400 * time.Millisecond}
	run(t, "a b c", map[string]server{"a": slow, "b": slow, "c": slow}, func(w *world) {
		require.NoError(w, w.try(6*time.Second))
		require.Equal(w, slow.greeting, w.took())
		require.Equal(w, []string{"a", "b", "c"}, w.dialled)
		require.Equal(w, []string{"a"}, w.asked)
	})
}

func TestASilentSeedCostsASecond(t *testing.T) {
	for _, silent := range []string{"silent", "unresolvable"} {
		run(t, silent+" b", map[string]server{"silent": {greeting: never}}, func(w *world) {
			require.Equal(w, "b", w.ask("x"))
			require.Equal(w, time.Second, w.took())
			require.Equal(w, "b", w.ask("y"))
			require.Zero(w, w.took())
		})
	}
}

func TestEverySeedGetsATryHoweverShortTheTime(t *testing.T) {
	servers, seeds := map[string]server{}, ""
	for i := range 20 {
		servers[fmt.Sprint(i)] = server{greeting: never}
		seeds += fmt.Sprint(i, " ")
	}
	run(t, seeds+"last", servers, func(w *world) { require.NoError(w, w.try(time.Second)) })
}

func TestEveryAddressOfANameGetsATry(t *testing.T) {
	run(t, "name", map[string]server{"a": {dialErr: errDown}, "b": {greeting: never}, "c": {questionErr: errBroken}}, func(w *world) {
		w.ips = map[string][]string{"name": {"a", "b", "c", "d"}}
		require.Equal(w, "d", w.ask("x"))
	})
}

func TestAnOvertakenNodeIsAskedIfTheWinnerFails(t *testing.T) {
	run(t, "a b", map[string]server{"a": {greeting: 2 * time.Second}, "b": {questionErr: errBroken}}, func(w *world) {
		require.Equal(w, "a", w.ask("x"))
		require.Equal(w, []string{"b", "a"}, w.asked)
	})
}

func TestASlowAnswerIsWaitedForAndAfterATimeoutAnotherNodeIsAsked(t *testing.T) {
	run(t, "seed", map[string]server{"a": {answer: 20 * time.Second}}, func(w *world) {
		w.learn("a b")
		require.Equal(w, "a", w.ask("x"))
		require.ErrorIs(w, w.try(5*time.Second, "y"), context.DeadlineExceeded)
		require.Equal(w, 5*time.Second, w.took())
		require.Equal(w, []string{"a"}, w.dialled)
		require.Equal(w, "b", w.ask("z"))
	})
}

func TestANodeThatFrozeSinceItsLastAnswerCostsTwoSeconds(t *testing.T) {
	run(t, "seed", nil, func(w *world) {
		w.learn("a b")
		w.ask("x")
		w.set("a", server{greeting: never, answer: never})
		time.Sleep(trustFor)
		require.Equal(w, "b", w.ask("y"))
		require.Equal(w, 2*time.Second, w.took())
	})
}

func TestAConnectionThatWasCutIsReplacedWithoutLeavingTheNode(t *testing.T) {
	for _, idle := range []time.Duration{0, 10 * time.Second} {
		run(t, "seed", nil, func(w *world) {
			w.learn("a b")
			w.ask("x")
			for c := range w.open {
				c.cut = true
			}
			time.Sleep(idle)
			require.Equal(w, "a", w.ask("y"))
			require.Equal(w, []string{"a", "a"}, w.dialled)
		})
	}
}

func TestAConnectionIsClosedAfterThirtyIdleSecondsUnlessItsNodeIsMuted(t *testing.T) {
	run(t, "seed", nil, func(w *world) {
		w.learn("a")
		openAfter := func(idle time.Duration) (open int) {
			time.Sleep(idle)
			synctest.Wait()
			w.locked(func() { open = len(w.open) })
			return open
		}
		w.ask("x")
		require.Equal(w, 1, openAfter(29*time.Second))
		w.ask("x")
		require.Equal(w, 1, openAfter(29*time.Second))
		require.Zero(w, openAfter(time.Second))

		w.ask("x")
		w.Mute("a", time.Minute)
		require.Equal(w, 1, openAfter(time.Minute))
		require.Zero(w, openAfter(30*time.Second))
	})
}

func TestAMutedNodeIsSentNothingAndNorIsASeedThatMayBeIt(t *testing.T) {
	run(t, "seed", nil, func(w *world) {
		w.learn("a b")
		w.Mute("a", time.Minute)
		require.Equal(w, "b b", w.ask("x x"))
		w.Mute("b", 4*time.Second)
		require.Equal(w, &driver.MutedError{Wait: 4 * time.Second}, w.try(time.Second))
		require.Equal(w, &driver.MutedError{Wait: time.Minute}, w.pool.AskNode(w.Context(), nodeAt("a"), w.question))
		require.Equal(w, []string{"b"}, w.dialled)
		require.Len(w, w.asked, 2)
	})
}

func TestANodeThatThrottlesEveryAnswerIsObeyedAndStillAsked(t *testing.T) {
	const throttle = 5 * time.Second
	run(t, "seed", map[string]server{"a": {throttle: throttle}}, func(w *world) {
		w.learn("a")
		for range 2 {
			require.Equal(w, &driver.MutedError{Wait: throttle}, w.try(time.Second), "the greeting was throttled")
			time.Sleep(throttle)
			require.Equal(w, "a", w.ask("x"))
			require.Equal(w, throttle, w.Left("a"))
			time.Sleep(throttle)
		}
		require.Len(w, w.dialled, 1)
	})
}

func TestARefusedPasswordIsNotTriedOnOtherNodesUntilTheNextQuestion(t *testing.T) {
	run(t, "a b", map[string]server{"a": {dialErr: errPassword}}, func(w *world) {
		require.ErrorIs(w, w.try(time.Second), errPassword)
		require.Equal(w, []string{"a"}, w.dialled)
		require.Equal(w, "b", w.ask("x"))
	})
}

func TestANodeThatAListLeavesOutStaysUntilItFails(t *testing.T) {
	run(t, "seed", nil, func(w *world) {
		w.pool.config.ChecksCluster = true
		w.learn("a b c")
		w.learn("a")
		require.Equal(w, "a b c", w.ask("x x x"))

		w.set("b", server{questionErr: errBroken})
		require.Equal(w, "a c", w.ask("x x"))
		w.set("b", server{})
		w.learn("a")
		require.Equal(w, "a c a", w.ask("x x x"))
	})
}

func TestWhereClustersCannotBeToldApartItStaysOnlyWhileConnected(t *testing.T) {
	run(t, "seed", nil, func(w *world) {
		w.learn("a b c")
		require.Equal(w, "a b", w.ask("x x"))
		w.learn("a")
		require.Equal(w, "a b a", w.ask("x x x"))

		time.Sleep(maxIdle + time.Second)
		w.learn("a")
		require.Equal(w, "a a", w.ask("x x"))
	})
}

func TestChangingListsDoNotPileUp(t *testing.T) {
	run(t, "seed", nil, func(w *world) {
		w.pool.config.ChecksCluster = true
		for i := range 100 {
			w.learn(fmt.Sprint(i))
		}
		require.Len(w, w.pool.members, 1+maxUnlisted+1)
	})
}

func TestQuestionsForOneNodeGoNowhereElseAndShareAConnection(t *testing.T) {
	run(t, "seed", map[string]server{"b": {answer: time.Millisecond}, "c": {dialErr: errDown}}, func(w *world) {
		w.learn("a b c")
		errs := make([]error, 10)
		var askers sync.WaitGroup
		for i := range errs {
			askers.Go(func() { errs[i] = w.pool.AskNode(w.Context(), nodeAt("b"), w.question) })
		}
		askers.Wait()
		require.NoError(w, errors.Join(errs...))
		require.ErrorIs(w, w.pool.AskNode(w.Context(), nodeAt("c"), w.question), errDown)
		require.NoError(w, w.pool.AskNode(w.Context(), nodeAt("unlisted"), w.question))
		require.Equal(w, []string{"b", "c", "unlisted"}, w.dialled)
		require.Equal(w, append(slices.Repeat([]string{"b"}, 10), "unlisted"), w.asked)
	})
}

func TestAnEndedContextStopsEveryAttemptAtOnce(t *testing.T) {
	run(t, "a b", map[string]server{"a": {greeting: never}, "b": {greeting: never}}, func(w *world) {
		require.ErrorIs(w, w.try(0), context.DeadlineExceeded)
		require.Empty(w, w.dialled)
		require.ErrorIs(w, w.try(5*time.Second), context.DeadlineExceeded)
		require.Equal(w, 5*time.Second, w.took())
		require.Empty(w, w.open)
	})
}

func TestResetForgetsTheNodesAndAConnectionInUseIsClosedAfterItsAnswer(t *testing.T) {
	run(t, "seed", map[string]server{"a": {answer: time.Second}}, func(w *world) {
		w.learn("a")
		time.AfterFunc(time.Millisecond, w.pool.Reset)
		require.Equal(w, "a", w.ask("x"))
		require.Empty(w, w.open)
		require.Equal(w, "seed", w.ask("x"))
	})
}

func TestAPanicInADialIsItsErrorAndOneInAQuestionIsTheAskers(t *testing.T) {
	run(t, "panicking", nil, func(w *world) {
		require.ErrorContains(w, w.try(time.Second), "panic: damaged")
		w.learn("a")
		require.Panics(w, func() { _ = w.pool.Ask(w.Context(), func(context.Context, *conn) error { panic("damaged") }) })
		require.Empty(w, w.open)
	})
}
