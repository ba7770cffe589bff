package hbase

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/hbase/hbasewire"
	"github.com/sluice/sluice/messages"
)

func TestEachExceptionHasItsVerdict(t *testing.T) {
	type gist struct {
		action   driver.Action
		outcome  messages.Outcome
		signal   messages.Signal
		evidence driver.Evidence
	}
	retry := func(signal messages.Signal, evidence driver.Evidence) gist {
		return gist{driver.Retry, messages.NotApplied, signal, evidence}
	}
	var none messages.Signal
	fail, split := gist{action: driver.Fail, outcome: messages.NotApplied}, gist{action: driver.Split, outcome: messages.NotApplied}
	for exception, want := range map[string]gist{
		"CallQueueTooBigException":                   retry(nodeBusy, driver.NoEvidence),
		"CallDroppedException":                       retry(nodeBusy, driver.NoEvidence),
		"RegionTooBusyException":                     retry(regionBusy, driver.NoEvidence),
		"quotas.RpcThrottlingException x - wait 7ms": retry(messages.Signal{Reason: messages.ReasonQuota, Scope: messages.ScopeTable, Wait: 7e6}, driver.NoEvidence),
		"MultiActionResultTooLarge":                  {action: driver.Resend, outcome: messages.NotApplied},
		"NotServingRegionException":                  retry(none, driver.NotHere),
		"exceptions.RegionMovedException no hint":    retry(none, driver.NotHere),
		"exceptions.RegionOpeningException":          retry(none, driver.NoEvidence),
		"ipc.ServerNotRunningYetException":           retry(nodeDown, driver.Suspect),
		"regionserver.WrongRegionException":          retry(none, driver.NotHere),
		"regionserver.RegionServerAbortedException":  {driver.Retry, messages.Unknown, none, driver.NotHere},
		"exceptions.RequestTooBigException":          split,
		"DoNotRetryIOException 9 exceeds limit of 8": split,
		"DoNotRetryIOException from a coprocessor":   {action: driver.Fail, outcome: messages.Unknown},
		"quotas.SpaceLimitingException NO_WRITES":    fail,
		"security.AccessDeniedException":             fail,
		"exceptions.FailedSanityCheckException":      fail,
		"client.RowTooBigException":                  fail,
		"constraint.ConstraintException":             fail,
		"io.hfile.CorruptHFileException":             {action: driver.Fail, outcome: messages.Unknown},
		"TableNotFoundException":                     fail,
		"regionserver.wal.DamagedWALException":       {driver.Retry, messages.Unknown, none, driver.Suspect},
	} {
		name, text, _ := strings.Cut(exception, " ")
		verdicts, err := decode(regionResult(succeeded(1, 0), failed(0, thrown(name, text))), nil, manifest{make([]action, 2), []int{2}})
		require.NoError(t, err)
		v := verdicts[0]
		require.Equal(t, want, gist{v.Answers[0].Action, v.Answers[0].Outcome, v.Signal, v.Evidence}, exception)
		var thrown *Exception
		require.ErrorAs(t, v.Answers[0].Err, &thrown)
		require.Equal(t, text, thrown.Message)
		require.Equal(t, 1, strings.Count(v.Answers[0].Err.Error(), thrown.Error()))
		require.Equal(t, driver.Done, v.Answers[1].Action, "only what failed is retried")
	}
}

func TestAnOversizedCellIsRecognisedHoweverLongItsKey(t *testing.T) {
	text := "Cell[" + strings.Repeat(`\x00`, 1000) + "/d:v/LATEST_TIMESTAMP/Put/vlen=9/seqid=0] with size 9 exceeds limit of 8 bytes"
	verdicts, err := decode(regionResult(failed(0, thrown("DoNotRetryIOException", text))), nil, manifest{make([]action, 1), []int{1}})
	require.NoError(t, err)
	answer := verdicts[0].Answers[0]
	require.Equal(t, driver.Split, answer.Action)
	require.ErrorIs(t, answer.Err, messages.ErrTooLarge)
	require.ErrorContains(t, answer.Err, "Cell[")
	require.Less(t, len(answer.Err.Error()), len(text)/2)
}

func TestARefusedCallIsJudgedByItsFlagsAndBlamesNoBystander(t *testing.T) {
	refuse := func(e hbasewire.Exception, batches int) (resp driver.Response) {
		refuseCall(&e, batches, &resp)
		require.Len(t, resp.Verdicts, batches)
		return resp
	}
	require.Equal(t, driver.Fail, refuse(hbasewire.Exception{Class: "x.New", DoNotRetry: true}, 1).Verdicts[0].Action)
	require.Equal(t, nodeBusy, refuse(hbasewire.Exception{Class: "x.New", Overloaded: true}, 1).Verdicts[0].Signal)
	stopped := refuse(hbasewire.Exception{Class: "x.RegionServerStoppedException"}, 1)
	require.Equal(t, messages.NotApplied, stopped.Verdicts[0].Outcome)
	require.False(t, stopped.TooLarge)
	for _, e := range []hbasewire.Exception{{Class: "x.RequestTooBigException"}, {Class: "java.io.IOException", Message: "Rejecting large batch operation for"}} {
		for batches, action := range map[int]driver.Action{1: driver.Split, 2: driver.Retry} {
			resp := refuse(e, batches)
			require.True(t, resp.TooLarge)
			require.Equal(t, action, resp.Verdicts[0].Action)
			require.Equal(t, messages.NotApplied, resp.Verdicts[0].Outcome)
		}
	}
}

func TestWhereAnExceptionWasThrownDecidesWhatMayBeWritten(t *testing.T) {
	const loop, hook = "HRegion.batchMutate", "RegionCoprocessorHost.call"
	refused := func(action driver.Action) driver.Answer { return driver.Refused(action, nil).Answer }
	doubtful := func(action driver.Action) driver.Answer { return driver.Doubtful(action, nil).Answer }
	for name, c := range map[string]struct {
		exception    message
		inRun, alone driver.Answer
	}{
		"a full memstore":    {thrown("RegionTooBusyException", "", "HRegion.checkResources", loop), doubtful(driver.Retry), refused(driver.Retry)},
		"a hot store":        {thrown("RegionTooBusyException", ""), refused(driver.Retry), refused(driver.Retry)},
		"a closed region":    {thrown("NotServingRegionException", "", "HRegion.startRegionOperation", loop), refused(driver.Retry), refused(driver.Retry)},
		"a closing region":   {thrown("NotServingRegionException", "", "HRegion.doMiniBatchMutate", loop), doubtful(driver.Retry), refused(driver.Retry)},
		"a read-only table":  {thrown("DoNotRetryIOException", "region is read only", "HRegion.checkReadOnly", loop), refused(driver.Fail), refused(driver.Fail)},
		"a permission":       {thrown("AccessDeniedException", "", hook, "HRegion.checkAndPrepare", loop), refused(driver.Split), refused(driver.Fail)},
		"a hook's own class": {thrown("Homemade", "", hook, "HRegion.checkAndPrepare", loop), refused(driver.Split), refused(driver.Retry)},
		"a late hook":        {thrown("AccessDeniedException", "", "HRegion.checkAndPrepare", hook, "HRegion.doPostOpCleanupForMiniBatch"), doubtful(driver.Split), doubtful(driver.Fail)},
		"a quota on inserts": {thrown("SpaceLimitingException", "NO_INSERTS Puts are disallowed"), refused(driver.Resend), refused(driver.Fail)},
	} {
		actions := []action{{op: messages.Put}, {op: messages.Delete}, {op: messages.Increment}, {op: messages.Put}}
		body := regionResult(failed(0, c.exception), failed(1, c.exception), failed(2, c.exception), failed(3, c.exception))
		verdicts, err := decode(body, nil, manifest{actions, []int{4}})
		require.NoError(t, err)
		answers := verdicts[0].Answers[1:]
		for i := range answers {
			answers[i].Err = nil
		}
		require.Equal(t, []driver.Answer{c.inRun, c.alone, c.alone}, answers, name)
	}
}

func TestTheWaitOfAQuotaIsReadFromItsText(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"11ms": 11 * time.Millisecond, "0sec": 0, "1.5sec": 1500 * time.Millisecond, "1min, 0ms": time.Minute, "": 0,
		"2hrs, 3mins, 4sec, 5ms": 2*time.Hour + 3*time.Minute + 4005*time.Millisecond, strings.Repeat("9", 400) + "hrs": maxWait,
	} {
		require.Equal(t, want, throttleWait("limit of 5ms exceeded - wait "+text), text)
	}
}

var mixed = manifest{[]action{{op: messages.Put}, {op: messages.Get}, {op: messages.Increment}, {op: messages.Get}}, []int{1, 3}}

func mixedReply() (message, hbasewire.Block) {
	moved := thrown("exceptions.RegionMovedException", "Region moved to: hostname=rs2 port=16020 startCode=1. As of locationSeqNum=12.")
	cells := withCell(withCell(withCell(nil, "d", "v", "\x00\x00\x00\x00\x00\x00\x00\x02"), "d", "v", ""), "e", "q", "text")
	return slices.Concat(regionResult(regionFailed(moved)), regionResult(succeeded(1, 1), succeeded(2, 0), succeeded(0, 2))), cells
}

func TestRegionsAreMatchedByPositionAndActionsByIndex(t *testing.T) {
	body, cells := mixedReply()
	verdicts, err := decode(body, cells, mixed)
	require.NoError(t, err)
	clear(cells) // the next frame overwrites them
	require.Equal(t, driver.Moved, verdicts[0].Evidence)
	require.Equal(t, "rs2:16020", verdicts[0].Hint.Addr)
	require.EqualValues(t, 12, verdicts[0].HintVersion)

	get, increment, missing := verdicts[1].Answers[0], verdicts[1].Answers[1], verdicts[1].Answers[2]
	require.True(t, get.Found)
	require.Equal(t, []byte{}, get.Value)
	require.Equal(t, []messages.Field{messages.Bytes("e:q", []byte("text"))}, get.Fields)
	require.Equal(t, []messages.Field{messages.Int64("d:v", 2)}, increment.Fields)
	require.Equal(t, driver.Stored(-1).Answer, missing)
}

func TestTheValueIsAlsoAFieldIfAGetNamesItsColumn(t *testing.T) {
	value := []messages.Field{messages.Bytes("d:v", []byte("x"))}
	for _, c := range []struct{ asked, want []messages.Field }{
		{nil, nil}, {[]messages.Field{Family("d")}, nil},
		{[]messages.Field{messages.Column("v")}, value}, {[]messages.Field{messages.Column("a"), messages.Column("d:v")}, value},
	} {
		batch := encoded(t, defaults, &messages.Record{Op: messages.Get, Key: []byte("row"), Fields: c.asked})
		m := manifest{batch.Notes.([]action), []int{1}}
		verdicts, err := decode(regionResult(succeeded(0, 1)), withCell(nil, "d", "v", "x"), m)
		require.NoError(t, err)
		require.Equal(t, "x", string(verdicts[0].Answers[0].Value))
		require.Equal(t, c.want, verdicts[0].Answers[0].Fields)
	}
}

func TestAnAnswerThatDoesNotFitItsRequestIsNoSuccess(t *testing.T) {
	for name, body := range map[string]message{
		"no region":           nil,
		"a region too many":   slices.Concat(regionResult(succeeded(0, 0), succeeded(1, 0)), regionResult()),
		"an action missing":   regionResult(succeeded(0, 0)),
		"an action twice":     regionResult(succeeded(0, 0), succeeded(0, 0)),
		"a foreign index":     regionResult(succeeded(0, 0), succeeded(2, 0)),
		"no fate":             regionResult(succeeded(0, 0), message{}.Bytes(1, message{}.Uint(1, 1))),
		"cells it lacks":      regionResult(succeeded(0, 0), succeeded(1, 1<<60)),
		"refused and applied": regionResult(succeeded(0, 0), regionFailed(thrown("NotServingRegionException", ""))),
	} {
		_, err := decode(body, nil, manifest{make([]action, 2), []int{2}})
		require.ErrorIs(t, err, hbasewire.ErrMalformed, name)
	}
}

func FuzzDecodeResponse(f *testing.F) {
	body, cells := mixedReply()
	f.Add([]byte(body), []byte(cells))
	f.Add([]byte(regionResult(failed(0, thrown("RpcThrottlingException", " - wait 1sec")))), []byte{})
	f.Fuzz(func(t *testing.T, body, cells []byte) {
		verdicts, err := decode(body, cells, mixed)
		if err != nil {
			require.ErrorIs(t, err, hbasewire.ErrMalformed)
			return
		}
		require.Len(t, verdicts, len(mixed.sizes))
		for i, v := range verdicts {
			require.Contains(t, []int{0, mixed.sizes[i]}, len(v.Answers))
			require.GreaterOrEqual(t, v.Signal.Wait, time.Duration(0))
		}
	})
}
