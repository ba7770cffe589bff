package main

import (
	"context"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/sluice/sluice/drivers/embedded"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// startCluster returns the only node of a cluster, and its table "orders".
func startCluster(t *testing.T) (*embedded.Node, *embedded.Table) {
	t.Parallel()
	cluster, err := embedded.Start(embedded.ClusterConfig{Nodes: 1})
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	orders, err := cluster.CreateTable("orders", embedded.TableConfig{Buckets: 1})
	require.NoError(t, err)
	return cluster.Node(0), orders
}

type service struct {
	t    *testing.T
	addr string
	// stop does what a signal does, and returns the error of run.
	stop func() error
}

func startService(t *testing.T, node *embedded.Node) service {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- run(ctx, "embedded://"+node.Addr(), listener) }()
	stop := sync.OnceValue(func() error { cancel(); return <-ended })
	t.Cleanup(func() { assert.NoError(t, stop()) })
	return service{t, listener.Addr().String(), stop}
}

// ask returns the status of the answer, and its Retry-After in seconds.
func (s service) ask(method, path string) (status, retryAfter int) {
	request, err := http.NewRequestWithContext(s.t.Context(), method, "http://"+s.addr+path, strings.NewReader("{}"))
	require.NoError(s.t, err)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	require.NoError(s.t, err)
	defer response.Body.Close()
	retryAfter, _ = strconv.Atoi(response.Header.Get("Retry-After"))
	return response.StatusCode, retryAfter
}

func (s service) status(method, path string) int {
	status, _ := s.ask(method, path)
	return status
}

func TestTheServiceStartsDuringAnOutageAndStoresOrdersAfterIt(t *testing.T) {
	node, orders := startCluster(t)
	node.Kill()
	s := startService(t, node)
	assert.Equal(t, http.StatusTooManyRequests, s.status("POST", "/orders/1"))

	require.NoError(t, node.Revive())
	require.Eventually(t, func() bool { return s.status("POST", "/orders/2") == http.StatusCreated }, time.Minute, 10*time.Millisecond)
	assert.EqualValues(t, 1, orders.Counters().Stored)
}

func TestTheServiceIsReadyOnlyWhileTheClusterAnswers(t *testing.T) {
	node, _ := startCluster(t)
	s := startService(t, node)
	assert.Equal(t, http.StatusOK, s.status("GET", "/ready"))
	node.Kill()
	assert.Equal(t, http.StatusServiceUnavailable, s.status("GET", "/ready"))
	require.NoError(t, node.Revive())
	assert.Equal(t, http.StatusOK, s.status("GET", "/ready"))
}

func TestAnOrderThatGot429IsNeverStored(t *testing.T) {
	node, orders := startCluster(t)
	s := startService(t, node)
	node.LockDisk(true)
	status, retryAfter := s.ask("POST", "/orders/1")
	assert.Equal(t, http.StatusTooManyRequests, status)
	assert.Positive(t, retryAfter)

	node.LockDisk(false)
	require.NoError(t, s.stop()) // Close would send the order if the client still had it.
	assert.Zero(t, orders.Counters().Stored)
}

func TestAnOrderWhoseAnswerIsLostGets504AndNot429(t *testing.T) {
	node, orders := startCluster(t)
	s := startService(t, node)
	require.Equal(t, http.StatusCreated, s.status("POST", "/orders/1"))
	orders.Bucket(0).LoseAnswers(1)
	assert.Equal(t, http.StatusGatewayTimeout, s.status("POST", "/orders/2"))
	assert.EqualValues(t, 2, orders.Counters().Stored)
	node.CutConnections()
}

func TestShutdownFinishesTheOrdersThatAreUnderWay(t *testing.T) {
	node, orders := startCluster(t)
	s := startService(t, node)
	node.FillQueue(true)
	answered := make(chan int, 1)
	go func() { answered <- s.status("POST", "/orders/1") }()
	require.Eventually(t, func() bool { return node.Counters().Rejected > 0 }, time.Minute, time.Millisecond)

	node.FillQueue(false) // The order is waiting out a hold when the service is told to stop.
	require.NoError(t, s.stop())
	assert.Equal(t, http.StatusCreated, <-answered)
	assert.EqualValues(t, 1, orders.Counters().Stored)
}
