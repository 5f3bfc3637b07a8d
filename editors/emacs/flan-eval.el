;;; flan-eval.el --- Send Flan forms to the running program  -*- lexical-binding: t; -*-

;;; Commentary:

;; Evaluation, redefinition and macro expansion from a source buffer.

;;; Code:

(require 'flan-save)
(require 'flan-server)
(require 'pulse)

(defface flan-result '((t :inherit shadow))
  "Face for a value shown beside its form."
  :group 'flan)

(defvar flan--evaluations nil
  "The unanswered evaluations, each as (SERVER . ID).")

(defun flan--evaluate (params success &optional failure)
  "Send flan/eval with PARAMS, so that `flan-pause' can cancel it.
Call SUCCESS with the printed value, or else FAILURE with the reason."
  (let* ((entry (list (flan--current-server)))
         (finish (lambda (function text)
                   (setq flan--evaluations (delq entry flan--evaluations))
                   (funcall function text))))
    (push entry flan--evaluations)
    (setcdr entry
            (flan--request
             :flan/eval params
             (lambda (result) (funcall finish success (plist-get result :value)))
             (apply-partially finish (or failure #'flan--report-error))))))

(defun flan-pause ()
  "Cancel any unfinished evaluation, or else stop the program where it is."
  (interactive)
  (let ((server (flan--current-server)))
    (if (not (assq server flan--evaluations))
        (flan--request :flan/pause nil)
      (pcase-dolist (`(,owner . ,id) flan--evaluations)
        (when (eq owner server)
          (jsonrpc-notify server :$/cancelRequest `(:id ,id))))
      (setq flan--evaluations (assq-delete-all server flan--evaluations)))))

(defun flan--clear-results ()
  "Remove the values shown in the current buffer."
  (remove-overlays nil nil 'flan-result t)
  (remove-hook 'pre-command-hook #'flan--clear-results t))

(defun flan--show-result (start end text face)
  "Show TEXT in FACE after the form from START to END, until the next command."
  (flan--clear-results)
  (let ((overlay (make-overlay start end))
        (line (truncate-string-to-width (subst-char-in-string ?\n ?\s text) 100 nil nil t)))
    (overlay-put overlay 'flan-result t)
    (overlay-put overlay 'after-string (propertize (concat " " line) 'face face 'cursor t)))
  (add-hook 'pre-command-hook #'flan--clear-results nil t)
  (message "%s" text))

(defun flan-eval-region (start end)
  "Evaluate the code from START to END in the program, and show its value there."
  (interactive "r")
  (let ((start (copy-marker start)) (end (copy-marker end)))
    (flan--evaluate
     `(:code ,(buffer-substring-no-properties start end) :uri ,(flan--uri))
     (lambda (value) (flan--show-result start end (concat "=> " value) 'flan-result))
     (lambda (reason) (flan--show-result start end reason 'error)))
    (pulse-momentary-highlight-region start end)))

(defun flan-eval-last-sexp ()
  "Evaluate the form before point in the program, and show its value there."
  (interactive)
  (flan-eval-region (save-excursion (backward-sexp) (point)) (point)))

(defun flan--top-level-start ()
  "Return the start of the top-level form around or before point."
  (save-excursion
    (cond ((car (nth 9 (syntax-ppss))))
          ((eq (char-after) ?\() (point))
          (t (backward-sexp) (point)))))

(defun flan-redefine-form ()
  "Send the top-level form at point to the program, without saving.
It lasts until this file is next saved."
  (interactive)
  (save-excursion
    (goto-char (flan--top-level-start))
    (let ((end (scan-sexps (point) 1)))
      ;; The server reports the result as it would a save's.
      (flan--request :flan/redefineForm (eglot--TextDocumentPositionParams))
      (pulse-momentary-highlight-region (point) end))))

(declare-function flan-mode "flan-mode")

(defun flan-expand ()
  "Show the expansion of the macro call at point."
  (interactive)
  (flan--request
   :flan/expand (eglot--TextDocumentPositionParams)
   (lambda (expansion)
     (if (not expansion)
         (message "There is no macro call here")
       (with-current-buffer (get-buffer-create "*flan-expansion*")
         (let ((inhibit-read-only t))
           (erase-buffer)
           (insert (plist-get expansion :text)))
         (flan-mode)
         (view-mode-enter)
         (display-buffer (current-buffer)))))))

(provide 'flan-eval)
;;; flan-eval.el ends here
